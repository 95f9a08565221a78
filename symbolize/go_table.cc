#include "symbolize/go_table.h"

#include <array>

#include "base/byte_reader.h"

namespace stackpoll {
namespace {

// The first word of the table: a magic number, and the sizes of an instruction and of a pointer.
constexpr std::uint64_t kGo118Mark = 0x0801'0000'ffff'fff0;
constexpr std::uint64_t kGo120Mark = 0x0801'0000'ffff'fff1;

constexpr std::size_t kMostInlinedGoCalls = 256;

template <typename T>
T ElementOf(std::span<const std::byte> bytes, std::uint64_t index) {
  return ByteReader(BytesFrom(bytes, index * sizeof(T))).Take<T>();
}

// Empty unless a string of the table begins there.
std::string GoStringAt(std::span<const std::byte> table, std::uint32_t offset) {
  if (offset > 0 && ElementOf<char>(table, offset - 1) != 0) return {};
  return std::string{ByteReader(BytesFrom(table, offset)).TakeString()};
}

}  // namespace

struct GoTable::Function {
  std::uint32_t start = 0;  // From the start of the text.
  std::uint32_t name = 0;
  std::uint32_t unit = 0;
  std::uint32_t first_line = 0;
  // Programs that give a value for each pc.
  std::uint32_t file_program = 0;
  std::uint32_t line_program = 0;
  std::uint32_t inlining_program = 0;
  Bytes inlined_calls;
};

// The table has no section of its own in every kind of link. The runtime's record of its module
// leads to it, and also has the addresses from which its offsets count.
GoTable::GoTable(ElfFile file) : file_(std::move(file)) {
  for (const char* section : {".go.module", ".noptrdata"}) {
    for (Bytes rest = file_.Contents(section); !rest.empty(); rest = BytesFrom(rest, 8)) {
      if (TakeModule(rest)) return;
    }
  }
}

GoTable::Bytes GoTable::BytesAt(std::uint64_t address) {
  for (const ElfFile::Section& section : file_.sections()) {
    if (section.address != 0 && address - section.address < section.size)
      return BytesFrom(file_.Contents(section), address - section.address);
  }
  return {};
}

bool GoTable::TakeModule(Bytes module) {
  const auto word = [&](std::uint64_t index) { return ElementOf<std::uint64_t>(module, index); };
  // The address of the table, and that of its names, which follow its header.
  constexpr std::uint64_t kMostHeaderBytes = 256;
  if (word(1) - word(0) - 1 > kMostHeaderBytes) return false;
  const Bytes table = BytesAt(word(0));
  const auto header = ElementOf<std::array<std::uint64_t, 9>>(table, 0);
  if ((header[0] != kGo118Mark && header[0] != kGo120Mark) || word(0) + header[4] != word(1))
    return false;
  has_first_lines_ = header[0] == kGo120Mark;
  text_ = word(22);
  function_data_ = word(has_first_lines_ ? 40 : 38);
  names_ = BytesFrom(table, header[4]);
  units_ = BytesFrom(table, header[5]);
  files_ = BytesFrom(table, header[6]);
  programs_ = BytesFrom(table, header[7]);
  functions_ = BytesFrom(table, header[8]);
  function_count_ = std::min<std::uint64_t>(header[1], functions_.size() / 8);
  return true;
}

std::optional<GoTable::Function> GoTable::FunctionAt(std::uint64_t offset) {
  // The index has a start and a record's offset for each function, and then the end of the last.
  const auto start_of = [&](std::uint64_t i) {
    return ElementOf<std::uint32_t>(functions_, 2 * i);
  };
  if (offset < start_of(0) || offset >= start_of(function_count_)) return std::nullopt;
  std::uint64_t low = 0;
  for (std::uint64_t high = function_count_; high - low > 1;) {
    const std::uint64_t middle = low + (high - low) / 2;
    (start_of(middle) <= offset ? low : high) = middle;
  }
  const Bytes record = BytesFrom(functions_, ElementOf<std::uint32_t>(functions_, 2 * low + 1));
  const auto field = [&](std::uint64_t index) { return ElementOf<std::uint32_t>(record, index); };
  Function function{.start = start_of(low),
                    .name = field(1),
                    .unit = field(8),
                    .first_line = has_first_lines_ ? field(9) : 0,
                    .file_program = field(5),
                    .line_program = field(6)};
  // Its further programs follow, and then the offsets of its data.
  const std::uint64_t programs = has_first_lines_ ? 11 : 10;
  const std::uint64_t data = programs + field(7);
  if (field(7) > 2) function.inlining_program = field(programs + 2);
  if (field(programs - 1) >> 24U > 3 && field(data + 3) != UINT32_MAX)
    function.inlined_calls = BytesAt(function_data_ + field(data + 3));
  return function;
}

// A program is pairs of steps, of the value and of the pc. Negative if it has no value there.
std::int64_t GoTable::ValueAt(std::uint32_t program, std::uint64_t pc) const {
  if (program == 0) return -1;
  ByteReader reader(BytesFrom(programs_, program));
  std::uint64_t value = UINT64_MAX;
  for (std::uint64_t end = 0; end <= pc;) {
    const std::uint64_t step = reader.TakeUleb128();
    if (reader.failed() || (step == 0 && end > 0)) return -1;
    value += (step >> 1U) ^ -(step & 1U);
    end += reader.TakeUleb128();
  }
  return static_cast<std::int32_t>(value);
}

SourceFrame GoTable::FrameAt(const Function& function, std::uint64_t pc, std::uint32_t name) const {
  SourceFrame frame{.function = GoStringAt(names_, name)};
  const std::int64_t file = ValueAt(function.file_program, pc);
  const std::int64_t line = ValueAt(function.line_program, pc);
  if (file < 0 || line <= 0) return frame;
  frame.file = GoStringAt(
      files_, ElementOf<std::uint32_t>(units_, function.unit + static_cast<std::uint64_t>(file)));
  frame.line = frame.file.empty() ? 0 : static_cast<int>(line);
  return frame;
}

std::optional<SourceFrames> GoTable::Name(ElfAddress address) {
  const std::optional<Function> function = FunctionAt(Raw(address) - text_);
  if (!function) return std::nullopt;
  const auto with_first_line = [](SourceFrame frame, std::uint32_t line) {
    if (line == 0 || line > INT32_MAX) return frame;
    frame.function_file = frame.file;
    frame.function_line = static_cast<int>(line);
    return frame;
  };
  SourceFrames frames;
  std::uint64_t pc = Raw(address) - text_ - function->start;
  // Each inlined call has a name, and a pc whose line is that of the call.
  for (std::int64_t call = 0; (call = ValueAt(function->inlining_program, pc)) >= 0;) {
    const std::uint64_t first = static_cast<std::uint64_t>(call) * (has_first_lines_ ? 4 : 5);
    const auto field = [&](std::uint64_t index) {
      return ElementOf<std::uint32_t>(function->inlined_calls, first + index);
    };
    const std::uint64_t name = has_first_lines_ ? 1 : 3;
    frames.push_back(
        with_first_line(FrameAt(*function, pc, field(name)), has_first_lines_ ? field(3) : 0));
    pc = field(name + 1);
    // A release that has moved the function's data must not get wrong names or lines.
    if (frames.back().function.empty() || frames.size() > kMostInlinedGoCalls ||
        function->inlined_calls.empty() || ValueAt(function->line_program, pc) < 0)
      return SourceFrames{{.function = GoStringAt(names_, function->name)}};
  }
  frames.push_back(with_first_line(FrameAt(*function, pc, function->name), function->first_line));
  return frames;
}

}  // namespace stackpoll
