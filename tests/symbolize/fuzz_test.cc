// Feeds damaged copies of sound input to the parsers of what the target controls. The asan preset
// makes the most of it. STACKPOLL_FUZZ=N runs N times as long, from another seed.
#include <sys/mman.h>
#include <sys/resource.h>

#include <random>

#include "base/byte_reader.h"
#include "base/files/files.h"
#include "base/text.h"
#include "symbolize/arch.h"
#include "symbolize/demangle.h"
#include "symbolize/dwarf/line_table.h"
#include "symbolize/dwarf/split_unit.h"
#include "symbolize/go_table.h"
#include "symbolize/jit_object.h"
#include "symbolize/jit_symbols.h"
#include "tests/support/workshop.h"
#include "unwind/extra_unwind_table.h"
#include "unwind/stack_walker.h"

namespace stackpoll::test {
namespace {

class Fuzzing : public Workshop {
 protected:
  // Calls `parse` with the sound input, and then with `count` damaged copies.
  void Feed(std::string_view sound, unsigned count,
            const std::function<void(const std::string&)>& parse) {
    ASSERT_FALSE(sound.empty());
    parse(std::string{sound});
    for (unsigned i = 0; i < count * effort_; ++i) parse(Damaged(std::string{sound}));
  }

  std::string Damaged(std::string bytes) {
    constexpr std::array<char, 5> kExtremes = {0, 1, 0x7f, '\x80', '\xff'};
    for (auto faults = 1 + random_() % 8; faults > 0; --faults) {
      // Headers come first, and decide the most.
      const std::size_t at =
          random_() % (random_() % 4 == 0 ? std::min<std::size_t>(bytes.size(), 64) : bytes.size());
      const char value =
          random_() % 2 == 0 ? kExtremes[random_() % 5] : static_cast<char>(random_());
      std::fill_n(&bytes[at], std::min<std::size_t>(random_() % 4 == 0 ? 8 : 1, bytes.size() - at),
                  value);
    }
    if (random_() % 8 == 0) bytes.resize(1 + random_() % bytes.size());
    return bytes;
  }

  static UniqueFd InMemory(std::string_view bytes) {
    UniqueFd file{memfd_create("fuzz", MFD_CLOEXEC)};
    WriteAll(file.get(), bytes);
    return file;
  }

  const unsigned effort_ =
      ParseInteger<unsigned>(Environment("STACKPOLL_FUZZ").value_or("1")).value();
  std::mt19937_64 random_{effort_};
};

TEST_F(Fuzzing, ModulesAndTheirFdes) {
  // Small, so that most faults fall into what is parsed.
  Shell(
      "gcc -Os -g0 -s -shared -fPIC -Wl,-z,noseparate-code,-z,norelro work.c main.c -o eh.so;"
      "gcc -Os -g -shared -fPIC -Wl,-z,noseparate-code,-z,norelro -fno-asynchronous-unwind-tables "
      "work.c main.c -o debug.so; strip -K none --keep-section=.debug_frame debug.so");
  for (const char* name : {"eh.so", "debug.so"}) {
    std::size_t unwound = 0;
    Feed(ReadFile(Path(name)).value(), 300, [&](const std::string& bytes) {
      const Module module("fuzz", InMemory(bytes));
      const MemoryMap map{.code_version = 1,
                          .mappings = {{.start = RuntimeAddress{0x100},
                                        .end = RuntimeAddress{0x2000},
                                        .executable = true,
                                        .module = &module}}};
      StackWalker walker({});
      for (std::uint64_t pc = 0x400; pc < 0x700; pc += 3) {
        StackCopy copy{.registers = Registers::FromPerf({0, 0, 0, 0, 0, 0, 0x10010, 0x10000, pc}),
                       .top = {RuntimeAddress{0x10000}}};
        copy.top.bytes.resize(256, std::byte{0x55});
        // Only an FDE can lead to reading a return address, which is then found to be no code.
        unwound += walker.Walk(copy, map).met_unmapped_code ? 1U : 0U;
      }
      module.RefersToBesidesCalling(ElfAddress{0x500});
      ElfFile file{module.Open()};
      EXPECT_LE(file.FindSymbols(".dynsym", std::array{"main"}).size(), 1);
      for (const ElfFile::Section& section : file.sections()) {
        EXPECT_LE(TargetOfPltEntry(file, section, section.address + 17).size(), bytes.size());
      }
    });
    EXPECT_GT(unwound, 0) << "no walk got through an FDE of " << name;
  }
}

// Whether unwinding from `offset` bytes into main() takes its return address from that offset in
// the stack.
bool FindsReturnAddress(const std::string& path, std::uint64_t offset,
                        std::size_t return_address_at) {
  const Module module(path, OpenRegularFile(path));
  const std::uint64_t pc =
      ElfFile{module.Open()}.FindSymbols(".symtab", std::array{"main"}).at("main") + offset;
  const MemoryMap map{
      .code_version = 1,
      .mappings = {
          {.start = RuntimeAddress{0x100},
           .end = RuntimeAddress{0x2000},
           .executable = true,
           .module = &module},
          {.start = RuntimeAddress{0x5000}, .end = RuntimeAddress{0x6000}, .executable = true}}};
  StackCopy copy{.registers = Registers::FromPerf({0, 0, 0, 0, 0, 0, 0, 0x10000, pc}),
                 .top = {RuntimeAddress{0x10000}}};
  copy.top.bytes.resize(256);
  copy.top.bytes.at(return_address_at + 1) = std::byte{0x58};
  return StackWalker({}).Walk(copy, map).stack.frames.size() == 2;
}

TEST_F(Fuzzing, AHugeRegisterNumberInCfiCostsNoMemory) {
  // DW_CFA_undefined of register 2^25 - 1.
  Shell(R"(echo 'int main() { __asm__(".cfi_escape 7, 255, 255, 255, 15; nop"); }' > huge.c;)"
        "gcc -O1 -fcf-protection=none -pie -fPIE huge.c -o huge");
  const auto peak_kb = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const long before = peak_kb();
  EXPECT_TRUE(FindsReturnAddress(Path("huge"), 0, 0)) << "by the code, since the FDE is refused";
  EXPECT_LT(peak_kb() - before, 32 << 10);
}

TEST_F(Fuzzing, TheFdeOfADiscardedFunctionDoesNotCoverLiveCode) {
  Shell(R"(echo 'void Unused() { __asm__(".fill 20000"); })"
        R"( int main() { __asm__("push %rax; .cfi_adjust_cfa_offset 8; nop"); }' > gc.c;)"
        "gcc -O1 -g -fcf-protection=none -pie -fPIE -fno-asynchronous-unwind-tables "
        "-ffunction-sections -Wl,--gc-sections gc.c -o gc");
  EXPECT_TRUE(FindsReturnAddress(Path("gc"), 1, 8));
}

TEST_F(Fuzzing, UnwindSections) {
  ElfFile file{OpenRegularFile(Built("tests/stacks_debug_frame"))};
  const Module module("stacks", Duplicate(file.fd()));
  for (const std::string name : {".eh_frame", ".debug_frame"}) {
    std::size_t entries = 0;
    Feed(AsText(file.Contents(name)), 1000, [&](const std::string& bytes) {
      ExtraUnwindTable table;
      table.AddSection(AsBytes(bytes), ElfAddress{file.Find(name)->address}, name == ".eh_frame");
      table.Seal();
      entries += table.entry_count();
      EXPECT_EQ(table.BytesAt(table.first_entry()).size(),
                table.entry_count() * sizeof(UnwindTable::Entry));
      table.FunctionAt(table.base(), module);
    });
    EXPECT_GT(entries, 0);
  }
}

TEST_F(Fuzzing, LinePrograms) {
  Shell("gcc -O2 -g work.c main.c -o app");
  ElfFile file{OpenRegularFile(Path("app"))};
  const ElfFile::Section& text = *file.Find(".text");
  int found = 0;
  Feed(AsText(file.Contents(".debug_line")), 5000, [&](const std::string& bytes) {
    LineTable table(AsBytes(bytes));
    for (std::uint64_t address = text.address; address < text.address + text.size; address += 16) {
      const std::optional<LineTable::Row> row = table.Find(address);
      found += row ? 1 : 0;
      EXPECT_LE(row.value_or(LineTable::Row{}).address, address);
    }
  });
  EXPECT_GT(found, 0);
}

TEST_F(Fuzzing, PackagesAndCompressedSections) {
  SKIP_WITHOUT("dwp");
  Shell(
      "gcc -O2 -g -gsplit-dwarf -gdwarf-4 work.c main.c -o app; dwp -o app.dwp *.dwo;"
      "objcopy --only-keep-debug --compress-debug-sections=zstd app app.zstd");
  // A slot of the hash table holds each unit's id.
  ElfFile sound{OpenRegularFile(Path("app.dwp"))};
  ByteReader slots(BytesFrom(sound.Contents(".debug_cu_index"), 16));
  std::uint64_t id = 0;
  while (id == 0 && !slots.empty()) id = slots.Take<std::uint64_t>();
  int extracted = 0;
  Feed(ReadFile(Path("app.dwp")).value(), 2000, [&](const std::string& bytes) {
    ElfFile package{InMemory(bytes)};
    extracted += ExtractFromPackage(package, id).Find(".debug_info.dwo") != nullptr ? 1 : 0;
  });
  int decompressed = 0;
  Feed(ReadFile(Path("app.zstd")).value(), 1000, [&](const std::string& bytes) {
    decompressed +=
        ReadableByLibdw(ElfFile{InMemory(bytes)}).Contents(".debug_info").empty() ? 0 : 1;
  });
  EXPECT_GT(std::min(extracted, decompressed), 0);
}

TEST_F(Fuzzing, MachineCodeAndStacks) {
  ElfFile file{OpenRegularFile(Built("tests/stacks_frame_pointers"))};
  const std::string_view text = AsText(file.Contents(".text"));
  int heights = 0;
  int returns = 0;
  const std::string_view prologue = "\x55\x48\x89\xe5";
  for (std::size_t start = 0; (start = text.find(prologue, start + 400)) != text.npos;) {
    Feed(text.substr(start, 400), 100, [&](const std::string& bytes) {
      const std::span<const std::byte> code = AsBytes(bytes);
      heights += FramePointerHeight(code, random_() % 20) ? 1 : 0;
      CallEndingAt(code.first(std::min(code.size(), kLongestCall)), 0);
      EXPECT_FALSE(IsChildOfClone(code, {}) || IsContextExit(code.first(1)));
      const CodeReader read = [&](std::uint64_t address) { return BytesFrom(code, address); };
      const std::uint64_t pc = random_() % 400;
      returns += ReturnFinder{}.At(pc, read) ? 1 : 0;
      EXPECT_EQ(StackHeights(pc, read).At(pc), 0);
      EXPECT_LE(GuessStackHeights(pc, read).size(), 2);
      IsLastStop(code);
      InterruptedStackPointer(code, 0x1000, 0x1000 + random_() % 500);
    });
  }
  EXPECT_GT(std::min(heights, returns), 0);
}

TEST_F(Fuzzing, ObjectsAndDumpsOfGeneratedCode) {
  Shell("gcc -O1 -g -c work.c");
  int named = 0;
  Feed(ReadFile(Path("work.o")).value(), 1000, [&](const std::string& bytes) {
    const JitObject object = JitObject::From(bytes);
    named += std::ranges::count(object.functions, "Work", &JitObject::Function::symbol) > 0 ? 1 : 0;
    EXPECT_THAT(object.debug_file.size(), testing::AnyOf(0, bytes.size()));
  });
  EXPECT_GT(named, 0);

  // A header, a line for the code at 0x1000, and that code.
  std::string dump;
  AppendValue(dump, std::array<std::uint32_t, 10>{0x4a695444, 1, 40});
  AppendValue(dump,
              std::array<std::uint32_t, 13>{2, 52, 0, 0, 0x1000, 0, 1, 0, 0x1040, 0, 7, 0, 'a'});
  AppendValue(dump,
              std::array<std::uint32_t, 15>{0, 60, 0, 0, 0, 0, 0, 0, 0x1000, 0, 16, 0, 0, 0, 'f'});
  JitMap sound;
  sound.AppendDump(dump);
  EXPECT_EQ(sound.FrameAt(RuntimeAddress{0x1004}), (SourceFrame{"f", "a", 7}));
  Feed(dump, 3000, [&](const std::string& bytes) {
    JitMap whole;
    JitMap pieces;
    const std::size_t cut = random_() % (bytes.size() + 1);
    whole.AppendDump(bytes);
    pieces.AppendDump(bytes.substr(0, cut));
    pieces.AppendDump(bytes.substr(cut));
    EXPECT_EQ(whole.FrameAt(RuntimeAddress{0x1004}), pieces.FrameAt(RuntimeAddress{0x1004}));
  });
}

TEST_F(Fuzzing, TheTableOfAGoProgram) {
  SKIP_WITHOUT("go");
  WriteFile(Path("a.go"), "package main\nfunc main() {}");
  Shell("GOCACHE='" + Built("tests/go-cache") +
        "' GOPATH=$PWD/go go build -ldflags=-s -o app a.go");
  const std::string sound = ReadFile(Path("app")).value();
  ElfFile file{OpenRegularFile(Path("app"))};
  const ElfFile::Section& text = *file.Find(".text");
  const std::string_view contents = AsText(file.Contents(".gopclntab"));
  const std::size_t at = sound.find(contents);
  int with_lines = 0;
  Feed(contents, 100, [&](std::string bytes) {
    for (int i = 0; i < 2000; ++i) bytes[random_() % bytes.size()] = static_cast<char>(random_());
    GoTable table(ElfFile{InMemory(std::string{sound}.replace(at, bytes.size(), bytes))});
    for (int i = 0; i < 1000; ++i) {
      const auto frames = table.Name(ElfAddress{text.address + random_() % text.size});
      with_lines += frames && frames->at(0).line > 0 ? 1 : 0;
    }
  });
  EXPECT_GT(with_lines, 0);
}

TEST_F(Fuzzing, TextFromProcAndPerfMaps) {
  for (const char* name : {"maps", "syscall", "schedstat", "status", "stat"}) {
    Feed(ReadFile(std::string{"/proc/self/"} + name).value(), 500, [](const std::string& text) {
      for (const MapsEntry& entry : ParseMaps(text)) EXPECT_LT(entry.start, entry.end);
      ParseSyscall(text);
      ParseSchedstat(text);
      ParseStat(text);
      ParseCredentials(text);
      EXPECT_EQ(ParseStatus(text).name.back(), '\0');
    });
  }
  Feed("1000 20 first name\n0x1010 0x8 second\nffffffffffffff00 ff last\n", 3000,
       [&](const std::string& text) {
         JitMap whole;
         JitMap pieces;
         const std::size_t cut = random_() % text.size();
         whole.Append(text);
         pieces.Append(text.substr(0, cut));
         pieces.Append(text.substr(cut));
         for (const std::uint64_t address : {0x1000UL, 0x1012UL, UINT64_MAX - 9}) {
           EXPECT_EQ(whole.FrameAt(RuntimeAddress{address}),
                     pieces.FrameAt(RuntimeAddress{address}));
         }
       });
  Feed("_RNvXCs15kBYyAo9fc_7mycrateNtB2_7ExampleNtB2_5Trait3foo", 2000,
       [](const std::string& symbol) { EXPECT_LT(Demangle(symbol).size(), 100'000); });
  Feed("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", 2000,
       [](const std::string& symbol) { EXPECT_LT(Demangle(symbol).size(), 10'000); });
}

}  // namespace
}  // namespace stackpoll::test
