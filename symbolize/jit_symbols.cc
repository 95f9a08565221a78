#include "symbolize/jit_symbols.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>

#include "base/files/files.h"
#include "base/text.h"

namespace stackpoll {
namespace {

constexpr std::size_t kLongestMapLine = 4096;
constexpr off_t kLongestMap = 256 << 20;

}  // namespace

void JitMap::Append(std::string_view text) {
  while (!text.empty()) {
    const bool whole = Contains(text, "\n");
    partial_line_ += TakeUntil(text, '\n').substr(0, kLongestMapLine - partial_line_.size());
    if (!whole) return;
    AddLine(partial_line_);
    partial_line_.clear();
  }
}

void JitMap::AddLine(std::string_view line) {
  const auto start = ParseInteger<std::uint64_t>(TakeUntil(line, ' '), 16);
  const auto size = ParseInteger<std::uint64_t>(TakeUntil(line, ' '), 16);
  if (!start || !size || *start + *size <= *start) return;
  auto first = entries_.lower_bound(*start);
  if (first != entries_.begin() && std::prev(first)->second.end > *start) --first;
  entries_.erase(first, entries_.lower_bound(*start + *size));
  entries_[*start] = {*start + *size, std::string{Trim(line)}};
}

std::string_view JitMap::NameAt(RuntimeAddress address) const {
  auto entry = entries_.upper_bound(Raw(address));
  if (entry == entries_.begin() || (--entry)->second.end <= Raw(address)) return {};
  return entry->second.name;
}

JitSymbols::JitSymbols(std::int64_t pid, int root)
    : path_(fmt::format("/tmp/perf-{}.map", pid)), root_(root) {}

std::string_view JitSymbols::NameAt(RuntimeAddress address, uid_t owner) {
  CatchUp(owner);
  return map_.NameAt(address);
}

void JitSymbols::CatchUp(uid_t owner) {
  struct stat status {};
  const bool open = file_ && fstat(file_.get(), &status) == 0;
  // Some runtimes write the whole file anew, in place or under a new inode.
  if (!open || status.st_nlink == 0 || status.st_size < read_) {
    UniqueFd file = OpenRegularFileInRoot(path_, root_);
    // Anyone can write to /tmp, so a file counts only if the target's owner made it.
    if (!file || fstat(file.get(), &status) != 0 || status.st_uid != owner) return;
    file_ = std::move(file);
    read_ = 0;
    map_ = {};
  }
  while (read_ < std::min(status.st_size, kLongestMap)) {
    std::array<char, 16384> buffer;
    const ssize_t count = pread(file_.get(), buffer.data(), buffer.size(), read_);
    if (count <= 0) return;
    map_.Append({buffer.data(), static_cast<std::size_t>(count)});
    read_ += count;
  }
}

}  // namespace stackpoll
