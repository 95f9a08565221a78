#include "sampler/ptrace/timeout_guard.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "process/system_calls.h"
#include "sampler/thread/thread_watch.h"

namespace stackpoll {
namespace {

// A wake-up takes 5 to 20 µs.
constexpr std::chrono::duration<std::uint64_t, std::micro> kLongestWakeUp{50};

// The CPU time that a thread can use without leaving its call. The interrupts that come meanwhile
// are charged to it too.
Duration MostTimeInside(std::uint64_t wake_ups) {
  return std::chrono::milliseconds(5) + wake_ups * kLongestWakeUp;
}

// A thread's CPU time is brought up to date at each tick, of which there are at least 100 a second.
bool HasWorked(const SchedulerCounts& then, const SchedulerCounts& now) {
  return now.cpu_time - then.cpu_time > (now.runs - then.runs + 1) * kLongestWakeUp;
}

// The CPU time allowed for a call that restarts its work, if its thread could not be followed to
// the end.
constexpr Duration kLongestWork = std::chrono::seconds(5);

// A wrong stand-in misattributes only time on a core. Below this share, that does not matter.
constexpr double kNegligible = 0.005;
constexpr Duration kMarkSpacing = std::chrono::seconds(1);

}  // namespace

void PollUntilStateIsKnown(std::vector<ThreadWatch*> threads) {
  const Time limit = Clock::now() + std::chrono::milliseconds(20);
  std::map<ThreadWatch*, SchedulerCounts> first;
  const auto is_known = [&](ThreadWatch* thread) {
    if (thread->Poll() != ThreadWatch::Activity::kRunning) return true;
    const SchedulerCounts& now = thread->counts();
    const SchedulerCounts& then = first.try_emplace(thread, now).first->second;
    // One that has just been started has not waited for long.
    constexpr std::uint64_t kRunsOfAStart = 10;
    return now.runs <= kRunsOfAStart || HasWorked(then, now);
  };
  while (std::erase_if(threads, is_known), !threads.empty() && Clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

std::optional<SyscallState> WakeUpFilter::Poll(pid_t tid) {
  const auto counts = [&] { return ParseSchedstat(process_.ReadThreadFile(tid, "schedstat")); };
  const auto call = ParseSyscall(process_.ReadThreadFile(tid, "syscall"));
  if (call && call->running && process_.IsIoWorker(tid)) return std::nullopt;
  if (const auto last = waiting_.find(tid); call && call->running && last != waiting_.end()) {
    const std::optional<SchedulerCounts> now = counts();
    if (now && !HasWorked(last->second.counts, *now)) return last->second.call;
  }
  waiting_.erase(tid);
  if (call && !call->running && StopRestartsTimeout(tid, *call)) {
    if (const std::optional<SchedulerCounts> now = counts()) waiting_[tid] = {*call, *now};
  }
  return call;
}

std::optional<SeizedThread> WakeUpFilter::Interrupt(
    pid_t tid, const std::function<bool(const SyscallState&)>& may_stop) {
  const std::optional<SyscallState> call = Poll(tid);
  if (!call || (!call->running && !may_stop(*call))) return std::nullopt;
  return SeizedThread::Interrupt(process_.pid(), tid);
}

void TimeoutGuard::Note(const SyscallState& call, std::shared_ptr<const StackCopy> stack,
                        const SchedulerCounts& counts) {
  const Mark mark{stack->copied_at, counts.cpu_time};
  if (newer_.time == Time{}) older_ = newer_ = mark;
  if (mark.time - newer_.time > kMarkSpacing) older_ = std::exchange(newer_, mark);
  call_ = call;
  stack_ = std::move(stack);
  counts_ = counts;
  restarts_work_ = false;
}

void TimeoutGuard::NoteRepeat(const SyscallState& call, std::shared_ptr<const StackCopy> stack,
                              const SchedulerCounts& counts) {
  Note(call, std::move(stack), counts);
  restarts_work_ = !LosesNoWorkWhenRepeated(call.number);
}

std::optional<RawStack> TimeoutGuard::StandIn(const ThreadIdentity& thread,
                                              const SchedulerCounts& counts) {
  const Duration used = counts.cpu_time - counts_.cpu_time;
  const Duration most = restarts_work_ ? kLongestWork : MostTimeInside(counts.runs - counts_.runs);
  if (!stack_ || used > most || !(restarts_work_ || StopRestartsTimeout(thread.tid, call_)) ||
      !FramesAreIntact(thread)) {
    Forget();
    return std::nullopt;
  }
  // It could also be in code after the call that has not made another yet.
  const double busy =
      Seconds(counts.cpu_time - older_.cpu_time) / Seconds(Clock::now() - older_.time);
  return RawStack{.copy = stack_, .doubt = busy > kNegligible ? Doubt::kGuessed : Doubt::kNone};
}

bool TimeoutGuard::FramesAreIntact(const ThreadIdentity& thread) const {
  const StackRegion& then = stack_->top;
  StackRegion now{then.base};
  now.bytes.resize(std::min(StackRegion::kComparedBytes, then.bytes.size()));
  return !now.bytes.empty() && ReadMemory(thread.tid, now.base, now.bytes) == now.bytes.size() &&
         then.HasSameCallers(now, then.base, *thread.target->space.current());
}

}  // namespace stackpoll
