#include "sampler/priority.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/files/files.h"
#include "process/procfs.h"

namespace stackpoll {
namespace {

// sched_setattr(2), for which glibc has no wrapper before 2.41.
struct SchedulingAttributes {
  std::uint32_t size = sizeof(SchedulingAttributes);
  std::uint32_t policy = SCHED_OTHER;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t runtime_ns = 0;
  std::uint64_t deadline_ns = 0;
  std::uint64_t period_ns = 0;
};

bool Apply(SchedulingAttributes attributes) {
  return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

void TakeShortSlice() {
  constexpr std::uint64_t kShortestSliceNs = 100'000;
  Apply({.nice = getpriority(PRIO_PROCESS, 0), .runtime_ns = kShortestSliceNs});
  prctl(PR_SET_TIMERSLACK, 1UL);  // The default lets a timer fire 50 µs late.
}

Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

}  // namespace

PunctualThread::PunctualThread()
    : schedstat_(OpenToRead("/proc/thread-self/schedstat")),
      real_time_(Apply({.policy = SCHED_FIFO, .priority = 1})) {
  if (!real_time_) TakeShortSlice();
}

std::optional<Duration> PunctualThread::TakeTimeQueued(Time due) {
  const std::optional<SchedulerCounts> counts = ParseSchedstat(Reread(schedstat_));
  if (!counts) return std::nullopt;
  // One wait holds up all the instants that fall due in it, and not only the first.
  const Duration overlap = std::max(std::exchange(last_taken_, Clock::now()) - due, Duration{0});
  last_queued_ = std::min(last_queued_, overlap) + counts->queued -
                 std::exchange(queued_so_far_, counts->queued);
  return last_queued_;
}

void PunctualThread::Restrain(Time now) {
  constexpr Duration kWindow = std::chrono::milliseconds(100);
  if (!real_time_ || now - window_start_ < kWindow) return;
  const Duration cpu = ThreadCpuTime();
  if ((cpu - cpu_at_window_start_) * 2 > now - window_start_) {
    real_time_ = false;
    TakeShortSlice();
  }
  window_start_ = now;
  cpu_at_window_start_ = cpu;
}

}  // namespace stackpoll
