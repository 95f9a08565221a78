#include "sampler/perf/nap.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// Instants that fall due while the wires are taken down have to wait.
constexpr std::size_t kMostThreads = 32;

constexpr Duration kLongestSleep = 100ms;
constexpr Duration kShortestSleep = kLongestSleep / 8;

// What a sleep may take of a stream's ring. The rest is for chance, and for the time to wake up.
constexpr double kShareForTimers = 0.4;
constexpr std::size_t kSamplesPerSwitch = 4;

// For each point that a sleep uses up on average.
constexpr double kTimersPerPoint = 1.75;

// With so many timers, more switches than this would cost more than the sleep saves.
constexpr double kMostSwitchHzInNap = 600;

// One of a few lengths that divide each other, so that the profilers of a job's ranks wake at once.
Duration SleepFor(const PerfStream& stream) {
  const double most_s =
      kShareForTimers * static_cast<double>(stream.capacity()) / stream.timer_hz();
  Duration sleep = kLongestSleep;
  while (Seconds(sleep) > most_s) sleep /= 2;
  return sleep;
}

// Each timer is an open file. Most of those that we may have are left for threads and modules.
bool HasFilesFor(const std::vector<Nap::Member>& members) {
  constexpr double kShareOfFiles = 0.25;
  double timers = 0;
  for (const Nap::Member& member : members) {
    if (member.stream == nullptr) continue;
    timers += kTimersPerPoint * kShareForTimers * static_cast<double>(member.stream->capacity());
  }
  rlimit files{};
  return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
         timers <= kShareOfFiles * static_cast<double>(files.rlim_cur);
}

bool AddWire(const Nap::Member& member, Tripwires& wires) {
  const pid_t tid = member.watch->identity().tid;
  if (member.stream == nullptr) return wires.AddForSleeper(tid) && member.watch->IsStillAsleep();
  const std::size_t switches = member.stream->capacity() / kSamplesPerSwitch;
  return wires.AddForRunner(tid, switches,
                            FromSeconds(static_cast<double>(switches) / kMostSwitchHzInNap)) &&
         member.watch->Exists();
}

}  // namespace

std::unique_ptr<Nap> Nap::Begin(std::vector<Member> members) {
  const auto allows = [](const Member& member) {
    return member.stream != nullptr ? SleepFor(*member.stream) >= kShortestSleep
                                    : member.watch->IsStillAsleep();
  };
  if (members.size() > kMostThreads || !std::ranges::all_of(members, allows) ||
      !HasFilesFor(members)) {
    return nullptr;
  }
  std::unique_ptr<Nap> nap{new Nap(std::move(members))};
  for (const Member& member : nap->members_) {
    if (!AddWire(member, nap->wires_)) return nullptr;
  }
  return nap;
}

Nap::~Nap() {
  for (const Member& member : members_) {
    if (member.stream != nullptr) member.stream->WantTimers(0);
  }
}

void Nap::Prolong() {
  const Time now = Clock::now();
  deadline_ = NextMultiple(now, kLongestSleep);
  for (const Member& member : members_) {
    if (member.stream == nullptr) continue;
    const Duration sleep = SleepFor(*member.stream);
    const double points = Seconds(sleep) * member.stream->timer_hz();
    member.stream->WantTimers(static_cast<std::size_t>(std::ceil(kTimersPerPoint * points)));
    deadline_ = std::min({deadline_, NextMultiple(now, sleep), now + member.stream->Endurance()});
  }
}

}  // namespace stackpoll
