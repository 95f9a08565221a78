#include "symbolize/jit_symbols.h"

#include <sys/stat.h>

#include <array>

#include "base/byte_reader.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "symbolize/demangle.h"

namespace stackpoll {
namespace {

constexpr std::size_t kLongestMapLine = 4096;
constexpr off_t kLongestMap = 256 << 20;

enum DumpRecord : std::uint32_t { kCodeLoad, kCodeMove, kDebugInfo };

template <typename T>
T TakeFrom(std::string_view& bytes) {
  const auto value = ByteReader(AsBytes(bytes)).Take<T>();
  bytes.remove_prefix(std::min(sizeof value, bytes.size()));
  return value;
}

}  // namespace

void JitMap::Append(std::string_view text) {
  while (!text.empty()) {
    const bool whole = Contains(text, "\n");
    partial_ += TakeUntil(text, '\n').substr(0, kLongestMapLine - partial_.size());
    if (!whole) return;
    AddLine(partial_);
    partial_.clear();
  }
}

void JitMap::AddLine(std::string_view line) {
  const auto start = ParseInteger<std::uint64_t>(TakeUntil(line, ' '), 16);
  const auto size = ParseInteger<std::uint64_t>(TakeUntil(line, ' '), 16);
  if (start && size) Add(*start, {*size, std::string{Trim(line)}});
}

// The file's header has its size in its third word, and each record in its second.
void JitMap::AppendDump(std::string_view bytes) {
  constexpr std::size_t kHeadBytes = 16;
  partial_ += bytes;
  std::string_view rest = partial_;
  while (rest.size() >= kHeadBytes) {
    const auto words = ByteReader(AsBytes(rest)).Take<std::array<std::uint32_t, 3>>();
    const std::size_t size = std::max<std::size_t>(words[past_header_ ? 1 : 2], kHeadBytes);
    if (size > rest.size()) break;
    if (std::exchange(past_header_, true))
      AddRecord(words[0], rest.substr(kHeadBytes, size - kHeadBytes));
    rest.remove_prefix(size);
  }
  partial_.erase(0, partial_.size() - rest.size());
}

void JitMap::AddRecord(std::uint32_t kind, std::string_view record) {
  if (kind == kCodeLoad) {
    const auto [ids, mapped, start, size, index] = TakeFrom<std::array<std::uint64_t, 5>>(record);
    Add(start, {size, Demangle(TakeUntil(record, '\0').substr(0, kLongestMapLine)),
                start == lines_for_ ? std::exchange(lines_, {}) : Lines{}});
  } else if (kind == kCodeMove) {
    const auto [ids, mapped, from, to] = TakeFrom<std::array<std::uint64_t, 4>>(record);
    if (auto moved = entries_.extract(from)) Add(to, std::move(moved.mapped()));
  } else if (kind == kDebugInfo) {
    const auto [start, count] = TakeFrom<std::array<std::uint64_t, 2>>(record);
    lines_for_ = start;
    lines_.clear();
    // V8 and LLVM add the size of the header that perf puts before the code.
    constexpr std::uint64_t kElfHeader = 64;
    std::uint64_t base = start;
    std::string_view file;
    for (std::uint64_t i = 0; i < count && !record.empty(); ++i) {
      const auto address = TakeFrom<std::uint64_t>(record);
      const auto [line, discriminator] = TakeFrom<std::array<int, 2>>(record);
      if (const std::string_view name = TakeUntil(record, '\0'); name != "\xff") file = name;
      if (i == 0 && address >= start + kElfHeader) base += kElfHeader;
      // V8 has written garbage for the file of baseline code.
      if (Printable(file) != file) continue;
      lines_[address - base] = {std::string{file.substr(0, kLongestMapLine)}, std::max(line, 0)};
    }
  }
}

void JitMap::Add(std::uint64_t start, Entry entry) {
  if (start + entry.size <= start) return;
  auto first = entries_.lower_bound(start);
  if (first != entries_.begin() && std::prev(first)->first + std::prev(first)->second.size > start)
    --first;
  entries_.erase(first, entries_.lower_bound(start + entry.size));
  entries_[start] = std::move(entry);
}

std::optional<SourceFrame> JitMap::FrameAt(RuntimeAddress address) const {
  const auto next = entries_.upper_bound(Raw(address));
  if (next == entries_.begin()) return std::nullopt;
  const auto& [start, entry] = *std::prev(next);
  if (Raw(address) - start >= entry.size) return std::nullopt;
  SourceFrame frame{entry.name};
  if (const auto line = entry.lines.upper_bound(Raw(address) - start); line != entry.lines.begin())
    std::tie(frame.file, frame.line) = std::prev(line)->second;
  return frame;
}

const JitMap& JitFile::CatchUp(const std::function<UniqueFd()>& open) {
  struct stat status {};
  const bool is_open = file_ && fstat(file_.get(), &status) == 0;
  // Some runtimes write the whole file anew, in place or under a new inode.
  if (!is_open || status.st_nlink == 0 || status.st_size < read_) {
    UniqueFd file = open();
    if (!file || fstat(file.get(), &status) != 0) return map_;
    file_ = std::move(file);
    read_ = 0;
    map_ = {};
  }
  while (read_ < std::min(status.st_size, kLongestMap)) {
    std::array<char, 16384> buffer;
    const ssize_t count = pread(file_.get(), buffer.data(), buffer.size(), read_);
    if (count <= 0) break;
    (map_.*append_)({buffer.data(), static_cast<std::size_t>(count)});
    read_ += count;
  }
  return map_;
}

}  // namespace stackpoll
