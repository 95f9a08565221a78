#include "process/process.h"

#include <dirent.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/files/files.h"
#include "base/text.h"
#include "process/procfs.h"

namespace stackpoll {

Process::Process(pid_t pid) : pid_(pid), directory_(OpenToRead(fmt::format("/proc/{}", pid))) {
  const auto status = directory_ ? ReadFile("status", directory()) : std::nullopt;
  if (!status) {
    if (errno == ENOENT || errno == ESRCH) {
      throw Error(fmt::format("no such process: {}", pid), "find its pid with `pgrep -a NAME`");
    }
    throw Error(fmt::format("cannot read /proc/{}: {}", pid, ErrnoText()),
                "run stackpoll as the user who owns the process");
  }
  const std::int64_t leader = StatusNumber(*status, "Tgid");
  if (leader != pid) {
    throw Error(fmt::format("{} is a thread of process {}, not a process", pid, leader),
                fmt::format("run `stackpoll {}`, which samples all of its threads", leader));
  }
}

std::vector<pid_t> Process::ListThreads() const {
  std::vector<pid_t> tids;
  UniqueFd tasks = OpenToRead("task", directory());
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(tasks ? fdopendir(tasks.get()) : nullptr,
                                                    closedir);
  if (!listing) return tids;
  tasks.Release();
  while (const dirent* entry = readdir(listing.get())) {
    if (const auto tid = ParseInteger<pid_t>(entry->d_name)) tids.push_back(*tid);
  }
  return tids;
}

std::size_t Process::ThreadCount() const {
  // As for any directory, the link count is two more than the number of subdirectories.
  struct stat status {};
  return fstatat(directory(), "task", &status, 0) == 0 ? status.st_nlink - 2 : 0;
}

std::optional<pid_t> Process::LiveThread() const {
  const auto is_live = [this](pid_t tid) {
    errno = 0;
    const std::string stat = ReadThreadFile(tid, "stat");
    // That we are out of files is no sign of its death.
    if (errno == EMFILE || errno == ENFILE) return true;
    // The state follows the name, which is in parentheses and may hold any character.
    const std::size_t name_end = stat.rfind(") ");
    return name_end != std::string::npos && stat[name_end + 2] != 'Z' && stat[name_end + 2] != 'X';
  };
  if (is_live(pid_)) return pid_;
  for (const pid_t tid : ListThreads()) {
    if (is_live(tid)) return tid;
  }
  return std::nullopt;
}

UniqueFd Process::OpenExitNotice() const {
  UniqueFd notice{static_cast<int>(syscall(SYS_pidfd_open, pid_, 0))};
  // The pid was still this process's then, if it is so now.
  return LiveThread() ? std::move(notice) : UniqueFd{};
}

bool Process::IsIoWorker(pid_t tid) const {
  constexpr unsigned kIoWorkerFlag = 0x10;  // PF_IO_WORKER
  constexpr int kFieldsBeforeFlags = 7;     // After the name; see proc(5).
  const std::string stat = ReadThreadFile(tid, "stat");
  std::string_view fields = std::string_view{stat}.substr(stat.rfind(')') + 1);
  for (int i = 0; i < kFieldsBeforeFlags; ++i) TakeUntil(fields, ' ');
  return (ParseInteger<unsigned>(TakeUntil(fields, ' ')).value_or(0) & kIoWorkerFlag) != 0;
}

bool Process::HasMemory(pid_t tid) const {
  return !StatusField(ReadThreadFile(tid, "status"), "VmSize").empty();
}

std::string Process::ReadThreadFile(pid_t tid, const char* name) const {
  return ReadFile(fmt::format("task/{}/{}", tid, name), directory()).value_or("");
}

pid_t Process::InnerId(pid_t tid) const {
  const std::string status = ReadThreadFile(tid, "status");
  const std::string_view ids = StatusField(status, "NSpid");
  return ParseInteger<pid_t>(ids.substr(ids.rfind('\t') + 1)).value_or(status.empty() ? 0 : tid);
}

}  // namespace stackpoll
