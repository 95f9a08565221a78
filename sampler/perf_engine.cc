#include "sampler/perf_engine.h"

#include <algorithm>

#include "sampler/perf_probe.h"
#include "sampler/permission.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// A running thread's sample is on average 1 / (timer rate − instant rate) of CPU time older than
// its instant, which this keeps to 5 ms.
double TimerRate(double rate_hz) { return rate_hz + std::max(200.0, rate_hz / 2); }

// That shift would favour the start of a short life, so a new thread is probed until it is this
// old.
constexpr Duration kFeedAge = 250ms;
constexpr Duration kIdleFeedLife = 5s;

// Further behind than this, the rate is more than we can serve.
constexpr Duration kMostBacklog = 250ms;

// Each sleep costs a thread with a feed about 8 µs.
constexpr double kMostSleepHz = 20'000;
constexpr double kMostSleepHzIfPtraceCanServe = 5'000;

// Enough looks to have found a thread in its large transfers, if that is why it sleeps so often.
constexpr int kLooksBeforeStops = 30;

// A sample takes 64 KB of its ring, whatever it holds, and rings are locked memory.
constexpr std::size_t kMostFeeds = 256;
std::size_t RingBytes(std::size_t feeds) {
  if (feeds < 8) return 4 << 20;
  return feeds < 32 ? 1 << 20 : 512 << 10;
}

}  // namespace

PerfEvent OpenIdleEvent(const Process& process) {
  // An event on ourselves outlives any thread of the target, whose own rights are tried next.
  std::optional<PerfEvent> own = PerfEvent::OpenSwitches(0);
  if (!own) throw ExplainPerfRefusal(errno);
  const pid_t tid = process.LiveThread().value_or(process.pid());
  if (!PerfEvent::OpenTimer(tid, 1s) && errno != ESRCH) throw ExplainPerfRefusal(errno);
  if (!PerfRing::Map(*own, 512 << 10)) {
    throw Error("cannot lock memory for the kernel's samples", "raise `ulimit -l`");
  }
  return std::move(*own);
}

PerfEngine::PerfEngine(const Process& process, AddressSpace& space, double rate_hz, bool may_stop)
    : space_(space),
      timer_hz_(TimerRate(rate_hz)),
      may_stop_(may_stop),
      most_sleep_hz_(may_stop ? kMostSleepHzIfPtraceCanServe : kMostSleepHz),
      kept_open_(OpenIdleEvent(process)),
      roster_(process, space) {}

bool PerfEngine::Begin(Time due) {
  const Time now = Clock::now();
  if (now - due > kMostBacklog) return false;
  if (!first_instant_) first_instant_ = now;
  map_ = space_.current();
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = due});
  bool missed = false;
  std::vector<ThreadWatch*> active;
  roster_.ForEachThread([&](ThreadWatch& watch) {
    if (missed) return true;
    Thread& thread = StateOf(watch, now);
    if (!AnswerFromFeed(watch, thread, *open)) {
      const Time last_look = watch.still_since();
      missed = now - due > kMaxLateness && !watch.HasBeenStillSince(due);
      if (missed) return true;
      if (!LookLive(watch, thread, open)) {
        threads_.erase(watch.identity().serial);
        return false;
      }
      const bool ran =
          !watch.is_still() || (last_look != Time{} && watch.still_since() != last_look);
      if (!ran && !thread.feed) return true;
    }
    active.push_back(&watch);
    return true;
  });
  // This is slow, so it comes after all the looks.
  for (ThreadWatch* watch : active) ReviewFeed(*watch, StateOf(*watch, now), now);
  if (!missed) roster_.Enqueue(open);
  return !missed;
}

void PerfEngine::BeginPeek() {
  const Time now = Clock::now();
  map_ = space_.current();
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = now});
  roster_.Enqueue(open);
  roster_.ForEachThread([&](ThreadWatch& watch) {
    if (LookLive(watch, StateOf(watch, now), open)) return true;
    threads_.erase(watch.identity().serial);
    return false;
  });
}

PerfEngine::Thread& PerfEngine::StateOf(const ThreadWatch& watch, Time now) {
  const auto [entry, is_new] = threads_.try_emplace(watch.identity().serial);
  if (is_new && now > first_instant_.value_or(now)) entry->second.feed_from = now + kFeedAge;
  return entry->second;
}

bool PerfEngine::AnswerFromFeed(ThreadWatch& watch, Thread& thread, Snapshot& snapshot) {
  if (!thread.feed) return false;
  thread.feed->Read(snapshot.time, *map_);
  if (thread.feed->ended() || IsForPtrace(watch, thread)) return false;
  // Open events go on working after the target has made itself secret.
  if (snapshot.time - thread.checked_at > 100ms) {
    thread.checked_at = snapshot.time;
    if (!watch.Exists()) return false;
  }
  std::optional<ThreadTimeline::Answer> answer = thread.feed->TakeAnswer(*map_);
  if (!answer) return false;
  if (thread.feed->last_record() > snapshot.time - 250ms) watch.NoteActivity();
  const Time copied_at = answer->stack->copied_at;
  snapshot.threads.push_back({watch.identity(), answer->blocked, std::move(answer->stack),
                              answer->displaced ? std::optional{copied_at} : std::nullopt});
  return true;
}

bool PerfEngine::LookLive(ThreadWatch& watch, Thread& thread, const Roster::OpenSnapshot& open) {
  Roster::Means means{.may_stop = may_stop_};
  if (!IsForPtrace(watch, thread)) {
    means.without_stop = [this](ThreadWatch& running) { return StartProbe(running, map_); };
  }
  thread.restless_looks += thread.restless && thread.restless_looks < kLooksBeforeStops ? 1 : 0;
  return roster_.Look(watch, open, means);
}

bool PerfEngine::IsForPtrace(ThreadWatch& watch, const Thread& thread) const {
  if (!may_stop_) return false;
  const bool has_transfers = watch.transfers().stack() != nullptr;
  return watch.shortfalls()->beyond_perf ||
         (thread.restless && thread.restless_looks >= kLooksBeforeStops && !has_transfers);
}

void PerfEngine::ReviewFeed(ThreadWatch& watch, Thread& thread, Time now) {
  if (!thread.feed) {
    if (now >= thread.feed_from && HasCalmedDown(watch, thread, now) &&
        !IsForPtrace(watch, thread)) {
      OpenFeed(watch, thread, now);
    }
    return;
  }
  if (thread.feed->sleep_hz() > most_sleep_hz_) {
    thread.restless = {now, watch.ReadRunCount().value_or(0)};
  }
  if (thread.restless || thread.feed->ended() || IsForPtrace(watch, thread) ||
      now - thread.feed->last_record() > kIdleFeedLife) {
    thread.feed.reset();
  }
}

bool PerfEngine::HasCalmedDown(const ThreadWatch& watch, Thread& thread, Time now) const {
  if (!thread.restless) return true;
  const auto [since, runs_then] = *thread.restless;
  if (now - since < 500ms) return false;
  const std::uint64_t runs = watch.ReadRunCount().value_or(0);
  if (static_cast<double>(runs - runs_then) > most_sleep_hz_ / 2 * Seconds(now - since)) {
    thread.restless = {now, runs};
    return false;
  }
  thread.restless.reset();
  thread.restless_looks = 0;
  return true;
}

void PerfEngine::OpenFeed(const ThreadWatch& watch, Thread& thread, Time now) {
  const std::size_t feeds = CountFeeds();
  if (feeds < kMostFeeds)
    thread.feed = ThreadFeed::Open(watch, space_, timer_hz_, RingBytes(feeds));
  if (!thread.feed) thread.feed_from = now + 1s;
}

std::size_t PerfEngine::CountFeeds() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(threads_, [](const auto& entry) { return !!entry.second.feed; }));
}

Time PerfEngine::deadline() const {
  const bool waiting = roster_.capturing() || CountFeeds() > 0;
  return waiting ? last_advance_ + ThreadFeed::LongestNeglect(timer_hz_) : Time::max();
}

void PerfEngine::Advance(Time horizon) {
  roster_.Advance();
  last_advance_ = Clock::now();
  for (auto& [serial, thread] : threads_) {
    if (!thread.feed) continue;
    thread.feed->Read(std::min(horizon, Clock::now()), *map_);
    thread.feed->SetTimers();
  }
}

void PerfEngine::Rest() {
  for (auto& [serial, thread] : threads_) thread.feed.reset();
}

}  // namespace stackpoll
