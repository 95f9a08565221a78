#include "gpu/agent/own_process.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>

#include "base/text.h"
#include "base/unique_fd.h"
#include "gpu/agent/own_thread.h"

namespace stackpoll::agent {
namespace {

std::atomic<bool> may_read_own_memory = false;

}  // namespace

std::set<pid_t> OwnThreads() {
  std::set<pid_t> threads;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc/self/task"), closedir);
  if (!folder) return threads;
  while (const dirent* entry = readdir(folder.get())) {
    if (const auto tid = ParseInteger<pid_t>(entry->d_name)) threads.insert(*tid);
  }
  return threads;
}

std::size_t CountOwnThreadsNamed(std::string_view name) {
  return static_cast<std::size_t>(std::ranges::count_if(OwnThreads(), [name](pid_t tid) {
    const std::string path = "/proc/self/task/" + std::to_string(tid) + "/comm";
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 32> text{};
    return read(file.get(), text.data(), text.size() - 1) > 0 && Trim(text.data()) == name;
  }));
}

void AllowOwnMemoryReads(bool allowed) { may_read_own_memory = allowed; }

std::vector<std::uint64_t> ReadOwnWords(std::uint64_t address, std::size_t count) {
  std::vector<std::uint64_t> words(count);
  const iovec to{words.data(), std::span{words}.size_bytes()};
  const iovec from{reinterpret_cast<void*>(address), to.iov_len};
  if (may_read_own_memory) process_vm_readv(OwnThreadId(), &to, 1, &from, 1, 0);
  return words;
}

}  // namespace stackpoll::agent
