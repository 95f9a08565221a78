#include "sampler/timeout_guard.h"

#include <algorithm>
#include <array>

#include "sampler/system_calls.h"

namespace stackpoll {
namespace {

// The CPU time that a thread can use without leaving its call. A wake-up takes 5 to 20 µs, and the
// interrupts that come meanwhile are charged to the thread too.
Duration MostTimeInside(std::uint64_t wake_ups) {
  return std::chrono::microseconds(5000 + 50 * wake_ups);
}

// If we are wrong, it is about time on a core. Nobody acts on this share of a thread's time.
constexpr double kNegligible = 0.005;

}  // namespace

void TimeoutGuard::Note(const SyscallState& call, std::shared_ptr<const StackCopy> stack,
                        const SchedulerCounts& counts) {
  if (!first_note_) first_note_ = {stack->copied_at, counts.cpu_time};
  call_ = call;
  stack_ = CanReissueAfterEintr(call.number) ? std::move(stack) : nullptr;
  counts_ = counts;
}

std::optional<ThreadSnapshot> TimeoutGuard::StandIn(const ThreadIdentity& thread,
                                                    const SchedulerCounts& counts) {
  if (!stack_ || !first_note_ ||
      counts.cpu_time - counts_.cpu_time > MostTimeInside(counts.runs - counts_.runs) ||
      !StackIsUnchanged(thread.tid) ||
      !StopRestartsTimeout(thread.target->process, thread.tid, call_)) {
    Forget();
    return std::nullopt;
  }
  // It could also be in code after the call that has not touched its stack yet.
  const auto [then, cpu_time_then] = *first_note_;
  const double busy = Seconds(counts.cpu_time - cpu_time_then) / Seconds(Clock::now() - then);
  return ThreadSnapshot{
      .thread = thread, .blocked = IsWait(call_), .stack = stack_, .presumed = busy > kNegligible};
}

bool TimeoutGuard::StackIsUnchanged(pid_t tid) const {
  const StackRegion& then = stack_->top;
  std::array<std::byte, 1024> room{};
  const auto now = std::span{room}.first(std::min(room.size(), then.bytes.size()));
  return !now.empty() && ReadMemory(tid, then.base, now) == now.size() &&
         std::equal(now.begin(), now.end(), then.bytes.begin());
}

}  // namespace stackpoll
