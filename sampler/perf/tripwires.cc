#include "sampler/perf/tripwires.h"

#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>

namespace stackpoll {
namespace {

// For bursts of switches, which our own threads cause too.
constexpr Duration kCredit = std::chrono::milliseconds(500);

}  // namespace

bool Tripwires::AddForSleeper(pid_t tid) { return Add(PerfEvent::OpenAlarm(tid, 0), {}); }

bool Tripwires::AddForRunner(pid_t tid, std::uint64_t switches, Duration least_time) {
  return Add(PerfEvent::OpenAlarm(tid, switches), least_time);
}

bool Tripwires::Add(std::optional<PerfEvent> event, Duration least_time) {
  if (!event) return false;
  if (!poller_) poller_ = UniqueFd{epoll_create1(EPOLL_CLOEXEC)};
  std::optional<PerfRing> ring =
      PerfRing::Map(*event, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  epoll_event interest{.events = EPOLLIN};
  if (!ring || epoll_ctl(fd(), EPOLL_CTL_ADD, event->fd(), &interest) != 0 || !event->Enable())
    return false;
  wires_.push_back({std::move(*event), std::move(*ring), least_time});
  return true;
}

std::optional<Time> Tripwires::TrippedAt() {
  static const MemoryMap kNoStacks;
  for (Wire& wire : wires_) {
    while (const std::optional<PerfRecord> record = wire.ring.Pop(Time::max(), kNoStacks)) {
      wire.paid_until = std::max(wire.paid_until, record->time) + wire.least_time;
      if (record->kind == PerfRecord::Kind::kSample && wire.paid_until < record->time + kCredit)
        continue;
      tripped_at_ = std::min(tripped_at_.value_or(Time::max()), record->time);
    }
  }
  return tripped_at_;
}

}  // namespace stackpoll
