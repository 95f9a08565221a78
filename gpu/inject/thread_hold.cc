#include "gpu/inject/thread_hold.h"

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/text.h"
#include "gpu/inject/safe_point.h"
#include "gpu/protocol/protocol.h"
#include "process/ptrace/tracer_process.h"
#include "process/system_calls.h"
#include "runtimes/cuda.h"
#include "runtimes/stack_owners.h"
#include "sampler/ptrace/timeout_guard.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// For this long, a thread that has stopped where IsUnsafeToHold() says so is released and stopped
// again.
constexpr Duration kRetryPeriod = 40ms;

class Holder {
 public:
  Holder(const Process& process, AddressSpace& space)
      : process_(process), space_(space), unwinder_(space) {}

  // Takes a step towards holding every thread. Returns whether there was nothing left to do.
  bool Advance() {
    bool done = true;
    for (const pid_t tid : process_.ListThreads()) {
      if (settled_.contains(tid)) continue;
      if (!seized_.contains(tid) && !Seize(tid)) continue;
      done = false;
      Check(tid);
    }
    return done;
  }

  void ReleaseThoseInTheDriver() {
    for (const pid_t tid : std::exchange(in_driver_, {})) {
      seized_.erase(tid);
      settled_.erase(tid);
    }
  }

 private:
  bool Seize(pid_t tid) {
    if (Trim(process_.ReadThreadFile(tid, "comm")) == kAgentThreadName) {
      settled_.insert(tid);
      return false;
    }
    std::optional<SeizedThread> thread =
        calls_.Interrupt(tid, [tid](const SyscallState& call) { return SurvivesStop(tid, call); });
    if (thread) seized_.emplace(tid, std::move(*thread));
    return thread.has_value();
  }

  void Check(pid_t tid) {
    SeizedThread& thread = seized_.at(tid);
    const SeizedThread::Status status = thread.Poll();
    if (status == SeizedThread::Status::kRunning) return;
    bool keep = false;
    if (status == SeizedThread::Status::kStopped) {
      const CallStack stack = unwinder_.Unwind(CopyStoppedStack(thread, *space_.current()));
      keep = !ServesKernels(stack);
      if (keep && safe_points_.IsUnsafeToHold(stack) &&
          Clock::now() <
              first_refusal_.try_emplace(tid, Clock::now()).first->second + kRetryPeriod) {
        seized_.erase(tid);
        return;
      }
      if (keep && !IsClearOfDriver(stack)) in_driver_.push_back(tid);
    }
    settled_.insert(tid);
    if (!keep) seized_.erase(tid);
  }

  const Process& process_;
  AddressSpace& space_;
  Unwinder unwinder_;
  WakeUpFilter calls_{process_};
  SafePoints safe_points_;
  std::map<pid_t, SeizedThread> seized_;
  std::map<pid_t, Time> first_refusal_;
  std::vector<pid_t> in_driver_;
  std::set<pid_t> settled_;  // Held, or left alone for good.
};

}  // namespace

ThreadHold::ThreadHold(const Process& process, AddressSpace& space, Duration limit) {
  const Time deadline = Clock::now() + limit;
  // The exit of this thread releases a thread of the target that never stopped.
  thread_ = std::thread([this, &process, &space, deadline] {
    try {
      RunInTracerProcess(process, [&] { Run(process, space, deadline); });
    } catch (const std::exception&) {
      // The threads have been let go, which holds() tells.
    }
    holds_ = false;
    began_.Signal();
  });
  began_.Wait(deadline);
}

ThreadHold::~ThreadHold() {
  released_.Signal();
  thread_.join();
}

void ThreadHold::Run(const Process& process, AddressSpace& space, Time deadline) {
  Holder holder(process, space);
  do {
    if (nudged_) {
      holds_ = false;
      since_ = Clock::now();
      holder.ReleaseThoseInTheDriver();
      nudged_ = false;
      continue;
    }
    holds_ = holder.Advance();
    holds_ ? began_.Signal() : since_.store(Clock::now());
  } while (!released_.Wait(Clock::now() + (holds_ ? 2ms : 50us)) && Clock::now() < deadline);
  holds_ = false;
}

}  // namespace stackpoll
