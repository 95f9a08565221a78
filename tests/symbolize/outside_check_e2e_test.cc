// On real programs, names agree with llvm-symbolizer's and stacks with gdb's.
#include <fmt/format.h>

#include <random>
#include <thread>

#include "base/files/files.h"
#include "base/text.h"
#include "symbolize/demangle.h"
#include "symbolize/symbolizer.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class OutsideCheck : public Workshop {
 protected:
  static std::string Describe(std::string_view function, std::string_view file, std::int64_t line) {
    return fmt::format("{} {}:{}", function, BaseName(file), line);
  }

  // The outermost function of an address can have several names, which the symbol table all lists.
  static bool Agree(const SourceFrames& ours, const Json& theirs,
                    const std::multimap<std::string, std::string>& symbols) {
    if (ours.size() != theirs.size()) return false;
    for (std::size_t i = 0; i < ours.size(); ++i) {
      const std::string function = Demangle(theirs[i]["FunctionName"].get<std::string>());
      const bool alias =
          i + 1 == ours.size() && ShareAnAddress(ours[i].function, function, symbols);
      // Line 0 means none, whatever the file.
      const std::string file =
          ours[i].line == 0 ? ours[i].file : theirs[i]["FileName"].get<std::string>();
      if (Describe(alias ? function : ours[i].function, ours[i].file, ours[i].line) !=
          Describe(function, file, theirs[i]["Line"])) {
        return false;
      }
    }
    return true;
  }

  static bool ShareAnAddress(const std::string& a, const std::string& b,
                             const std::multimap<std::string, std::string>& symbols) {
    const auto [first_a, end_a] = symbols.equal_range(a);
    const auto [first_b, end_b] = symbols.equal_range(b);
    return std::find_first_of(first_a, end_a, first_b, end_b,
                              [](auto& x, auto& y) { return x.second == y.second; }) != end_a;
  }

  void CompareNames(const std::string& pattern) {
    constexpr std::size_t kAddresses = 5000;
    const std::string path{Trim(Shell("ls " + pattern + " 2>/dev/null | head -1"))};
    const ElfFile file{OpenRegularFile(path)};
    ElfFile debug =
        file.Find(".debug_info") ? ElfFile{Duplicate(file.fd())} : FindDebugFile(file, path, {});
    if (debug.Find(".debug_info") == nullptr)
      GTEST_SKIP() << "no debug information for " << pattern;

    // Given the library, llvm-symbolizer would take lines from this file, but not symbols.
    const std::string debug_path = fmt::format("/proc/{}/fd/{}", getpid(), debug.fd());
    std::multimap<std::string, std::string> symbols;  // Addresses by name.
    const std::string listing = Shell("nm --defined-only " + debug_path);
    for (std::string_view rest = listing; !rest.empty();) {
      const std::string_view line = TakeUntil(rest, '\n');
      symbols.emplace(Demangle(line.substr(19)), line.substr(0, 16));
    }
    std::mt19937_64 random(3);
    const ElfFile::Section& text = *file.Find(".text");
    std::string addresses;
    for (std::size_t i = 0; i < kAddresses; ++i)
      addresses += fmt::format("{:#x}\n", text.address + random() % text.size);
    WriteFile(Path("addresses"), addresses);
    const std::string answers =
        Shell("llvm-symbolizer --output-style=JSON --no-demangle -e " + debug_path + " <addresses");

    Symbolizer symbolizer(path, file.fd());
    std::size_t compared = 0;
    std::size_t agreed = 0;
    std::size_t inlined = 0;
    for (std::string_view rest = answers; !rest.empty();) {
      const Json answer = Json::parse(TakeUntil(rest, '\n'));
      const auto address = ParseInteger<std::uint64_t>(answer["Address"].get<std::string>(), 16);
      const SourceFrames ours = symbolizer.Name(ElfAddress{address.value()});
      ++compared;
      inlined += ours.size() > 1 ? 1U : 0U;
      if (Agree(ours, answer["Symbol"], symbols)) {
        ++agreed;
      } else if (compared - agreed <= 10) {
        fmt::print("{}: ours starts with {} and has {} frames\n", answer.dump(),
                   Describe(ours[0].function, ours[0].file, ours[0].line), ours.size());
      }
    }
    fmt::print("{}: {} of {} addresses agree; {} are in inlined calls\n", path, agreed, compared,
               inlined);
    EXPECT_EQ(compared, kAddresses);
    EXPECT_GT(inlined, kAddresses / 20);
    EXPECT_GE(agreed * 1000, compared * 999);
  }

  // The program stays under `anchor`, so the frames from there outwards are the same in any sample.
  void CompareStacks(const Words& command, const std::string& anchor) {
    WriteFile(Path("frames.py"), R"(
frame = gdb.newest_frame()
while frame:
    place = frame.find_sal()
    if frame.type() != gdb.TAILCALL_FRAME:  # gdb infers these; they are not on the stack.
        print("frame", frame.name(), place.symtab.filename if place.symtab else "", place.line, sep="\t")
    frame = frame.older()
)");
    int same_lines = 0;
    for (const Setting setting : AllowedSettings()) {
      Use(setting);
      const auto target = StartTarget(command);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      Attach(*target, {"-n", "20", "-r", "1000", "--no-python"});
      if (expected_.empty()) ReadGdbStack(*target, anchor);
      ASSERT_GE(expected_.size(), 5);
      for (const Stack& stack : MainStacks()) {
        auto frame = std::ranges::find(stack.frames, anchor, &FrameRow::function);
        ASSERT_EQ(stack.frames.end() - frame, std::ssize(expected_) + 1);
        same_lines = 0;
        for (const auto& [function, line] : expected_) {
          ++frame;
          // gdb skips rows that do not begin a statement, and spells libc's aliases its own way.
          const bool same_line = Describe("", frame->file, frame->line) == line;
          ASSERT_TRUE(same_line || frame->function == function)
              << frame->function << ", " << function;
          same_lines += same_line ? 1 : 0;
        }
      }
    }
    EXPECT_GE(same_lines * 10, std::ssize(expected_) * 8);
    fmt::print("{}: {} frames agree, {} in their line too\n", command[0], expected_.size(),
               same_lines);
  }

 private:
  void ReadGdbStack(const Child& target, const std::string& anchor) {
    const std::string listing = Shell(
        "gdb -batch -nx -iex 'set auto-load off' -ex 'set backtrace past-main' -x frames.py -p " +
        target.pid_text());
    bool outside = false;
    for (std::string_view rest = listing; !rest.empty();) {
      std::string_view line = TakeUntil(rest, '\n');
      if (TakeUntil(line, '\t') != "frame") continue;
      const std::string_view function = TakeUntil(line, '\t');
      const std::string_view file = TakeUntil(line, '\t');
      if (outside)
        expected_.emplace_back(function, Describe("", file, ParseInteger<int>(line).value()));
      outside |= function == anchor;
    }
  }

  std::vector<std::pair<std::string, std::string>> expected_;  // Functions and their lines.
};

TEST_F(OutsideCheck, NamesInLibpython) {
  SKIP_WITHOUT("llvm-symbolizer");
  CompareNames("/usr/lib/x86_64-linux-gnu/libpython3.*[0-9].so.1.0");
}

TEST_F(OutsideCheck, NamesInLibc) {
  SKIP_WITHOUT("llvm-symbolizer");
  CompareNames("/usr/lib/x86_64-linux-gnu/libc.so.6");
}

class OutsideCheckOfPython : public OutsideCheck {
 protected:
  void SetUp() override {
    OutsideCheck::SetUp();
    SKIP_WITHOUT("gdb", "python3-dbg");
  }

  // Goes from Python to C and back several times before it gets to `innermost`.
  static Words Python(const std::string& innermost) {
    return {"/usr/bin/python3", "-uc",
            "import select\ndef f(n): return sorted([n - 1], key=f) if n else (print('ready'), " +
                innermost + ")\nf(5)"};
  }
};

TEST_F(OutsideCheckOfPython, ARunningStack) {
  CompareStacks(Python("sum(range(10**15))"), "builtin_sum_impl");
}

TEST_F(OutsideCheckOfPython, ABlockedStack) {
  CompareStacks(Python("select.epoll().poll()"), "epoll_wait");
}

}  // namespace
}  // namespace stackpoll::test
