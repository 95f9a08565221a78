#include "sampler/thread_watch.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"

namespace stackpoll {
namespace {

UniqueFd OpenThreadFile(const Process& process, pid_t tid, const char* name) {
  UniqueFd file = OpenToRead(fmt::format("task/{}/{}", tid, name), process.directory());
  if (!file && (errno == EMFILE || errno == ENFILE)) {
    throw Error("too many open files to follow the target's threads",
                "raise `ulimit -Hn`; each thread takes two");
  }
  return file;
}

}  // namespace

ThreadWatch::ThreadWatch(const Process& process, pid_t tid, std::uint64_t serial)
    : identity_{.serial = serial, .tid = tid},
      syscall_(OpenThreadFile(process, tid, "syscall")),
      refused_(!syscall_ && (errno == EACCES || errno == EPERM)),
      schedstat_(OpenThreadFile(process, tid, "schedstat")) {}

ThreadWatch::Activity ThreadWatch::Look(const MemoryMap& map) {
  std::optional<std::uint64_t> run_count = ReadRunCount();
  if (run_count && run_count == still_at_) return activity_;
  still_at_.reset();
  ran_since_naming_ = true;

  // A thread that wakes while its stack is being copied spoils the copy, and is looked at again.
  constexpr int kAttempts = 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    errno = 0;
    const std::string text = Reread(syscall_);
    if (refused_ || errno == EPERM || errno == EACCES) return Activity::kUnreadable;
    const std::optional<SyscallState> state = ParseSyscall(text);
    if (!state) return Activity::kGone;
    if (state->running) return Activity::kRunning;

    StackCopy copy = CopyBlockedStack(identity_.tid, *state, map);
    const std::optional<std::uint64_t> before = std::exchange(run_count, ReadRunCount());
    if (before ? before == run_count : text == Reread(syscall_)) {
      stack_ = std::make_shared<StackCopy>(std::move(copy));
      still_at_ = run_count;
      return activity_ = Activity::kBlocked;
    }
  }
  // Stopping a thread that blocks this often could harm it, so it goes without a stack.
  stack_.reset();
  return Activity::kBlocked;
}

void ThreadWatch::NoteStop(std::shared_ptr<const StackCopy> stack) {
  still_at_ = ReadRunCount();
  stack_ = std::move(stack);
  activity_ = Activity::kReleased;
}

void ThreadWatch::RefreshName(const Process& process, Time now) {
  if (!ran_since_naming_ || now < next_naming_) return;
  ran_since_naming_ = false;
  next_naming_ = now + std::min<Duration>(now - first_seen_, std::chrono::milliseconds(250));
  std::string name = process.ReadThreadFile(identity_.tid, "comm");
  if (name.empty()) return;
  name.pop_back();
  identity_.name = std::move(name);
}

std::optional<std::uint64_t> ThreadWatch::ReadRunCount() const {
  const std::optional<SchedulerCounts> counts = ParseSchedstat(Reread(schedstat_));
  return counts ? std::optional{counts->runs} : std::nullopt;
}

}  // namespace stackpoll
