#include "python/code.h"

#include <algorithm>

#include "base/byte_reader.h"

namespace stackpoll::python {
namespace {

constexpr std::uint64_t kLongestText = 4096;
constexpr std::uint64_t kLargestLineTable = 16 << 20;

// Six bits a byte, lowest first; the lowest bit of the whole is the sign.
std::int64_t TakeSignedVarint(ByteReader& reader) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 36; shift += 6) {
    const auto byte = reader.Take<std::uint8_t>();
    value |= std::uint64_t{byte & 0x3fU} << shift;
    if ((byte & 0x40U) == 0) break;
  }
  const auto size = static_cast<std::int64_t>(value >> 1U);
  return (value & 1U) != 0 ? -size : size;
}

void AppendUtf8(std::uint32_t point, std::string& text) {
  // Python keeps the bytes of a file name that are not UTF-8 as these.
  if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff))
    return text.push_back(static_cast<char>(point));
  const unsigned more = point < 0x800 ? 1 : (point < 0x10000 ? 2 : 3);
  text.push_back(static_cast<char>((0xff80U >> more) | (point >> (6 * more))));
  for (unsigned i = more; i-- > 0;)
    text.push_back(static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3fU)));
}

// Empty for a subclass of str, whose characters are elsewhere.
std::string ReadText(const Layout& layout, PagedMemory& memory, std::uint64_t object) {
  const std::uint32_t state =
      memory.Get<std::uint32_t>(object + layout.text_state) >> layout.text_kind_shift;
  const std::uint64_t width = state & 7U;
  const bool compact = (state & 8U) != 0;
  const bool ascii = (state & 16U) != 0;
  const std::uint64_t length =
      compact ? std::min(memory.Get(object + layout.text_length), kLongestText) : 0;
  const std::uint64_t data = object + layout.text_ascii + (ascii ? 0 : layout.text_wide_gap);
  std::string text;
  for (std::uint64_t at = data; at < data + length * width && !memory.failed(); at += width) {
    AppendUtf8(width == 1
                   ? memory.Get<std::uint8_t>(at)
                   : (width == 2 ? memory.Get<std::uint16_t>(at) : memory.Get<std::uint32_t>(at)),
               text);
  }
  return text;
}

}  // namespace

// The formats are those of Objects/lnotab_notes.txt in 3.10, and of locations.md from 3.11 on.
LineTable::LineTable(unsigned minor, std::span<const std::byte> table, int first_line) {
  runs_[0].line = first_line;
  std::int64_t line = first_line;
  for (ByteReader reader(table); !reader.empty() && !reader.failed();) {
    const auto head = reader.Take<std::uint8_t>();
    if (minor == 10) {
      constexpr int kNoLine = -128;
      const auto step = reader.Take<std::int8_t>();
      Append(head / 2, step != kNoLine ? std::optional{line += step} : std::nullopt);
      continue;
    }
    constexpr unsigned kFirstOneLine = 10;
    constexpr unsigned kFirstLong = 13;
    constexpr unsigned kNoLocation = 15;
    if ((head & 0x80U) == 0) continue;  // Columns.
    const unsigned kind = (head >> 3U) & 15U;
    if (kind >= kFirstOneLine && kind != kNoLocation) {
      line += kind >= kFirstLong ? TakeSignedVarint(reader) : kind - kFirstOneLine;
    }
    Append((head & 7U) + 1, kind != kNoLocation ? std::optional{line} : std::nullopt);
  }
}

void LineTable::Append(std::int64_t length, std::optional<std::int64_t> line) {
  if (length == 0) return;
  has_lines_ |= line.has_value();
  const Run run{runs_.back().end + length,
                line > 0 && line <= INT32_MAX ? static_cast<int>(*line) : runs_.back().line};
  if (runs_.size() > 1 && runs_.back().line == run.line) runs_.pop_back();
  runs_.push_back(run);
}

std::optional<int> LineTable::LineAt(std::int64_t position) const {
  const auto run = std::ranges::upper_bound(runs_, position, {}, &Run::end);
  return position >= -1 && run != runs_.end() ? std::optional{std::max(run->line, 0)}
                                              : std::nullopt;
}

CodeHeader CodeHeader::At(const Layout& layout, PagedMemory& memory, std::uint64_t code) {
  return {memory.Get(code + layout.code_name), memory.Get(code + layout.code_file),
          memory.Get(code + layout.code_lines),
          memory.Get<std::int32_t>(code + layout.code_first_line)};
}

bool IsResumable(const Layout& layout, PagedMemory& memory, std::uint64_t code) {
  // CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR.
  constexpr std::uint32_t kFlags = 0x20U | 0x80U | 0x200U;
  return (memory.Get<std::uint32_t>(code + layout.code_flags) & kFlags) != 0;
}

std::optional<Code> ReadCode(const Layout& layout, PagedMemory& memory, const CodeHeader& header) {
  const std::uint64_t size = memory.Get(header.lines + layout.bytes_size);
  if (size > kLargestLineTable) return std::nullopt;
  std::vector<std::byte> table(size);
  const RuntimeAddress data{header.lines + layout.bytes_data};
  Code code{ReadText(layout, memory, header.name), ReadText(layout, memory, header.file)};
  if (memory.failed() || ReadMemory(memory.tid(), data, table) != size) return std::nullopt;
  code.lines = LineTable(layout.minor, table, header.first_line);
  return code;
}

}  // namespace stackpoll::python
