#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "process/process.h"
#include "process/procfs.h"
#include "process/ptrace/seized_thread.h"
#include "sampler/sample.h"

namespace stackpoll {

class ThreadWatch;

// A thread that is running at the first poll may be awake for a moment in a call that has waited
// for hours. This polls each thread until it is found blocked, or has used more CPU time than a
// wake-up takes.
void PollUntilStateIsKnown(std::vector<ThreadWatch*> threads);

// Avoids stopping a thread that has been woken inside a call whose timeout a stop would restart. It
// may have been woken spuriously, or by the timeout: socket calls check for a signal before they
// check the clock.
class TimeoutGuard {
 public:
  // Call when the thread has been found blocked.
  void Note(const SyscallState& call, std::shared_ptr<const StackCopy> stack,
            const SchedulerCounts& counts);
  // And this when a stop has made it begin the call again, or the rest of it.
  void NoteRepeat(const SyscallState& call, std::shared_ptr<const StackCopy> stack,
                  const SchedulerCounts& counts);
  void Forget() { stack_.reset(); }

  // For a thread that is running: if it may still be in that call, what to take in place of a stop.
  std::optional<RawStack> StandIn(const ThreadIdentity& thread, const SchedulerCounts& counts);

 private:
  struct Mark {
    Time time;
    Duration cpu_time{};
  };

  bool FramesAreIntact(const ThreadIdentity& thread) const;

  SyscallState call_;
  std::shared_ptr<const StackCopy> stack_;
  SchedulerCounts counts_;
  bool restarts_work_ = false;
  Mark older_;  // From which its recent use of a core is measured.
  Mark newer_;
};

// The same guard, for callers that stop threads without keeping their stacks.
class WakeUpFilter {
 public:
  explicit WakeUpFilter(const Process& process) : process_(process) {}

  // What /proc says of the thread, except that it stays in such a call until it has used more time
  // than waking up takes.
  std::optional<SyscallState> Poll(pid_t tid);

  // Seizes and interrupts the thread, unless it is gone or is in a call that `may_stop` rejects.
  std::optional<SeizedThread> Interrupt(pid_t tid,
                                        const std::function<bool(const SyscallState&)>& may_stop);

 private:
  struct Wait {
    SyscallState call;
    SchedulerCounts counts;
  };

  const Process& process_;
  std::map<pid_t, Wait> waiting_;
};

}  // namespace stackpoll
