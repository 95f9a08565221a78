// A stripped Go program has the names, lines and inlined calls that its DWARF gave it.
#include <fmt/format.h>

#include <random>

#include "base/files/files.h"
#include "symbolize/go_table.h"
#include "symbolize/symbolizer.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class StrippedGo : public Workshop {
 protected:
  static std::string Listed(const SourceFrames& frames) {
    std::string text;
    for (const SourceFrame& frame : frames) {
      // The table leaves out the types of a generic function.
      text += fmt::format("{} {}:{}\n", frame.function.substr(0, frame.function.find('[')),
                          frame.file, frame.line);
    }
    return text;
  }

  void Compare(const std::string& go, const std::string& options) {
    SCOPED_TRACE(go + " " + options);
    Shell(
        fmt::format("CC=gcc CGO_ENABLED=1 GOCACHE='{}' GOPATH=$PWD/go '{}' build {} -o app a.go;"
                    "strip app -o stripped",
                    Built("tests/go-cache"), go, options));
    const ElfFile whole{OpenRegularFile(Path("app"))};
    Symbolizer dwarf(Path("app"), whole.fd());
    GoTable table(ElfFile{OpenRegularFile(Path("stripped"))});
    const ElfFile::Section& text = *whole.Find(".text");
    std::mt19937_64 random(3);
    int compared = 0;
    int inlined = 0;
    int agreed = 0;
    for (int i = 0; i < 5000; ++i) {
      const ElfAddress address{text.address + random() % text.size};
      const SourceFrames expected = dwarf.Name(address);
      if (!expected[0].file.ends_with(".go")) continue;
      const std::string found = Listed(table.Name(address).value_or(SourceFrames{}));
      ++compared;
      inlined += expected.size() > 1 ? 1 : 0;
      agreed += found == Listed(expected) ? 1 : 0;
      if (found != Listed(expected) && compared - agreed <= 3)
        fmt::print("expected\n{}found\n{}", Listed(expected), found);
    }
    fmt::print("{} of {} addresses agree; {} are in inlined calls\n", agreed, compared, inlined);
    EXPECT_GT(inlined, 250);
    EXPECT_GE(agreed * 100, compared * 99);
  }
};

TEST_F(StrippedGo, HasTheLinesOfItsDwarf) {
  SKIP_WITHOUT("go");
  WriteFile(Path("a.go"), "package main\nfunc main() { println(\"ready\") }");
  for (const std::string& go : {Which("go"), Source("build/go/bin/go")}) {
    if (!std::filesystem::exists(go)) {
      NoteSkippedPart("no recent Go from micromamba");
      continue;
    }
    Compare(go, "");
    Compare(go, "-buildmode=pie -ldflags=-linkmode=external");
  }
}

}  // namespace
}  // namespace stackpoll::test
