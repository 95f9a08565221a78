#include "sampler/perf/perf_engine.h"

#include <sys/resource.h>

#include <algorithm>

#include "process/permission.h"
#include "sampler/perf/perf_probe.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

constexpr Duration kYouth = 250ms;

// Below this rate, coming back to set timers would be most of what a stream costs.
constexpr double kLowRateHz = 100;

// Many threads are gone before a stream would be of use.
constexpr Duration kStreamAge = 2ms;
constexpr Duration kIdleStreamLife = 5s;

// A thread that has gone to sleep must not hold its instants back for long.
constexpr Duration kLongestPending = 250ms;

// Further behind than this, the rate is more than we can serve.
constexpr Duration kMostBacklog = 250ms;

// Each switch costs a thread with a stream a sample. On a core that it shares with us, we cause up
// to three for each instant ourselves, which come on top of these.
constexpr double kMostSwitchHz = 10'000;
constexpr double kMostSwitchHzIfPtraceCanServe = 5'000;

constexpr Duration kStreamBackOff = 500ms;

// A sample takes 64 KB of its ring, whatever it holds, and rings are locked memory.
constexpr std::size_t kMostStreams = 256;

constexpr std::size_t kMostLargeRings = 8;

bool MayLockPlenty() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur >= (256 << 20) || OwnCapabilities().Has(CAP_IPC_LOCK);
}

std::size_t RingBytes(std::size_t streams, bool young) {
  static const bool plenty = MayLockPlenty();
  // The usual allowance is 8 MiB and half a MiB for each core, and probes need their share too.
  if (!plenty) return streams == 0 && !young ? 2 << 20 : 512 << 10;
  if (streams < kMostLargeRings && !young) return 4 << 20;
  return streams < 32 ? 1 << 20 : 512 << 10;
}

// Slow timers need little attention, but switches fill the ring all the same: four of them take
// half of the smallest.
Duration DrainInterval(double switch_hz) {
  return std::max<Duration>(7500us, FromSeconds(4 / std::max(switch_hz, 1.0)));
}

}  // namespace

PerfEvent OpenIdleEvent(const Process& process) {
  // An event on ourselves outlives any thread of the target, whose own rights are tried next.
  // It is a timer, since an event on switches slows every switch on the machine, even when idle.
  std::optional<PerfEvent> own = PerfEvent::OpenTimer(0, 1s);
  if (!own || !PerfEvent::OpenSwitches(0)) throw ExplainPerfRefusal(errno);
  const pid_t tid = process.AnyThread();
  if (!PerfEvent::OpenTimer(tid, 1s) && errno != ESRCH) throw ExplainPerfRefusal(errno);
  if (!PerfRing::Map(*own, 512 << 10)) {
    throw Error("cannot lock memory for the kernel's samples", "raise `ulimit -l`");
  }
  return std::move(*own);
}

PerfEngine::PerfEngine(Job& job, double rate_hz, bool may_stop)
    : rate_hz_(rate_hz),
      may_stop_(may_stop),
      most_switch_hz_((may_stop ? kMostSwitchHzIfPtraceCanServe : kMostSwitchHz) + 3 * rate_hz),
      kept_open_(OpenIdleEvent(job.roots().front()->process)),
      table_(job) {}

// A running thread's sample is on average 1 / (timer rate − instant rate) of CPU time older than
// its instant, which favours the start of a thread's life. That is kept to 1 ms in a new thread,
// and later to 5 ms. At a low rate or in a nap, whose point is a low cost, it may grow to a 500th
// of its stream's age, up to 20 ms.
double PerfEngine::TimerRate(Duration age, bool young) const {
  const double for_age = 500 / std::max(Seconds(age), 2.5);
  const double for_rate = nap_ ? rate_hz_ / 4 : std::max(std::min(rate_hz_, 200.0), rate_hz_ / 2);
  return rate_hz_ + std::max({for_age, for_rate, 50.0}) + (young ? 800 : 0);
}

bool PerfEngine::Begin(Time due) {
  const Time now = Clock::now();
  const bool late = now - due > kMaxLateness;
  if (now - due > kMostBacklog || (late && due < retry_from_)) return false;
  if (nap_ && nap_->Covers(due) && AnswerInNap(due)) return true;
  EndNap();
  if (may_stop_) table_.PrepareForStops();
  if (!first_instant_) first_instant_ = now;
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = due});
  if (!late) last_on_time_ = now;
  bool missed = false;
  std::vector<ThreadWatch*> active;
  table_.ForEachThread([&](ThreadWatch& watch) {
    if (missed) return true;
    Thread& thread = StateOf(watch, now);
    if (!AnswerFromStream(watch, thread, open)) {
      const Time last_poll = watch.still_since();
      missed = late && !watch.HasBeenStillSince(due);
      if (!missed && !CaptureLive(watch, thread, open)) return false;
      const bool ran =
          !watch.is_still() || (last_poll != Time{} && watch.still_since() != last_poll);
      if (!ran && !thread.stream) return true;
    }
    // A thread that has come and gone since our last pass is in no record.
    missed |= late && thread.stream && thread.stream->last_new_thread() > last_on_time_;
    active.push_back(&watch);
    return true;
  });
  // This is slow, so it comes after all the polls.
  for (ThreadWatch* watch : active) ReviewStream(*watch, StateOf(*watch, now), now);
  if (missed) {
    // A failed pass over the threads must still reduce the backlog, or every instant from now on is
    // late, and missed.
    retry_from_ = due + 2 * (Clock::now() - now);
    return false;
  }
  table_.NoteMmapRecordsUntil(due);
  table_.Enqueue(open);
  return true;
}

void PerfEngine::BeginSnapshot() {
  EndNap();
  if (may_stop_) table_.PrepareForStops();
  const Time now = Clock::now();
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = now});
  table_.Enqueue(open);
  table_.ForEachThread(
      [&](ThreadWatch& watch) { return CaptureLive(watch, StateOf(watch, now), open); });
}

PerfEngine::Thread& PerfEngine::StateOf(const ThreadWatch& watch, Time now) {
  const auto [entry, is_new] = threads_.try_emplace(watch.identity().serial);
  if (is_new && now > first_instant_.value_or(now)) {
    entry->second.stream_from = now + kStreamAge;
    entry->second.young_until = now + kYouth;
  }
  return entry->second;
}

void PerfEngine::Thread::ReadStream(Time horizon) {
  stream->Read(horizon);
  for (ThreadTimeline::Stack unused; !pending.empty() && (unused = stream->TakeUnusedSample());) {
    pending.front().open->threads.push_back(
        {pending.front().thread, false, unused, unused->copied_at});
    pending.pop_front();
  }
  GiveUpPendingBefore(horizon - kLongestPending);
}

void PerfEngine::Thread::GiveUpPendingBefore(Time time) {
  for (; !pending.empty() && pending.front().open->time < time; pending.pop_front()) {
    pending.front().open->threads.push_back(
        {.thread = pending.front().thread, .stack = stream->latest(), .uncertain = true});
  }
}

void PerfEngine::Thread::CloseStream() {
  GiveUpPendingBefore(Time::max());
  stream.reset();
}

bool PerfEngine::Thread::HasIdleStream(Time now) const {
  return now - stream->last_record() > kIdleStreamLife;
}

// Open events go on working after the target has become non-dumpable.
bool PerfEngine::Thread::IsStillOurs(const ThreadWatch& watch, Time time) {
  if (time - checked_at <= 100ms) return true;
  if (!watch.Exists()) return false;
  checked_at = time;
  return true;
}

bool PerfEngine::AnswerFromStream(ThreadWatch& watch, Thread& thread,
                                  const ThreadTable::OpenSnapshot& open) {
  if (!thread.stream) return false;
  thread.ReadStream(open->time);
  if (thread.stream->ended() || IsUnsuitedToStream(watch, thread)) return false;
  return thread.IsStillOurs(watch, open->time) && TakeAnswer(watch, thread, open);
}

bool PerfEngine::TakeAnswer(ThreadWatch& watch, Thread& thread,
                            const ThreadTable::OpenSnapshot& open) {
  std::optional<ThreadTimeline::Answer> answer = thread.stream->TakeAnswer();
  if (!answer) return false;
  if (thread.stream->last_record() > open->time - 250ms) watch.NoteActivity();
  if (answer->blocked) table_.NoteAsleep(watch, answer->stack, open->time);
  if (answer->stack) {
    open->threads.push_back(
        {watch.identity(), answer->blocked, answer->stack,
         answer->skidded ? std::optional{answer->stack->copied_at} : std::nullopt});
  } else {
    thread.pending.push_back({open, watch.identity()});
  }
  return true;
}

// Forgets the thread, and returns false, if it is gone.
bool PerfEngine::CaptureLive(ThreadWatch& watch, Thread& thread,
                             const ThreadTable::OpenSnapshot& open) {
  ThreadTable::CapturePolicy policy{.may_stop = may_stop_};
  if (!IsForPtrace(watch, thread)) {
    policy.without_stop = StartProbe;
  }
  if (table_.CaptureThread(watch, open, policy)) return true;
  if (thread.stream) AccountForSkidAtExit(thread, *open);
  thread.CloseStream();
  threads_.erase(watch.identity().serial);
  return false;
}

// A thread's last instants were answered with skidded samples: see TimerRate(). Those have been
// passed on already, so as many later instants are marked uncertain, divided by the number of
// similar threads.
void PerfEngine::AccountForSkidAtExit(const Thread& ended, Snapshot& snapshot) {
  const auto alike = std::ranges::count_if(threads_, [&](const auto& entry) {
    return entry.second.stream &&
           entry.second.stream_is_for_young_thread == ended.stream_is_for_young_thread;
  });
  uncertain_instants_owed_ +=
      rate_hz_ / (ended.stream->timer_hz() - rate_hz_) / static_cast<double>(alike);
  if (uncertain_instants_owed_ < 1 || snapshot.lost_thread) return;
  uncertain_instants_owed_ -= 1;
  snapshot.lost_thread = true;
}

bool PerfEngine::IsForPtrace(ThreadWatch& watch, const Thread& thread) const {
  if (!may_stop_) return false;
  return watch.hints()->beyond_perf || watch.hints()->runs_python ||
         Clock::now() < thread.back_off_until;
}

// Python's frames are on the heap, and are gone by the time that a stream's sample is read.
bool PerfEngine::IsUnsuitedToStream(ThreadWatch& watch, const Thread& thread) const {
  return watch.hints()->runs_python || IsForPtrace(watch, thread);
}

void PerfEngine::ReviewStream(ThreadWatch& watch, Thread& thread, Time now) {
  // The stream's own records will not do for this: a full ring drops them.
  watch.UpdateRunRate();
  thread.switch_hz = watch.run_hz();
  if (watch.run_hz() > most_switch_hz_ / (now < thread.back_off_until ? 2 : 1)) {
    thread.back_off_until = now + kStreamBackOff;
  }
  const bool suits = now >= thread.back_off_until && !IsUnsuitedToStream(watch, thread);
  if (!thread.stream) {
    if (suits && now >= thread.stream_from) OpenStream(watch, thread, now);
  } else if (!suits || thread.stream->ended() || thread.HasIdleStream(now)) {
    thread.CloseStream();
  } else if (now >= thread.young_until) {
    // Its ring is too small for naps. The thread gets another stream when it is next seen to run.
    if (may_nap_ && thread.stream_is_for_young_thread && CountStreams() <= kMostLargeRings)
      return thread.CloseStream();
    thread.stream->set_timer_hz(TimerRate(now - thread.stream_opened, false));
  }
}

void PerfEngine::OpenStream(const ThreadWatch& watch, Thread& thread, Time now) {
  const std::size_t streams = CountStreams();
  const bool young = now < thread.young_until;
  if (streams < kMostStreams) {
    thread.stream = PerfStream::Open(watch, overdue_, TimerRate({}, young),
                                     RingBytes(streams, young), rate_hz_ < kLowRateHz);
    thread.stream_opened = now;
    thread.stream_is_for_young_thread = young;
  }
  if (!thread.stream) thread.stream_from = now + 1s;
}

std::size_t PerfEngine::CountStreams() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(threads_, [](const auto& entry) { return !!entry.second.stream; }));
}

Time PerfEngine::deadline() const {
  if (nap_) return nap_->deadline();
  Time deadline = table_.probing() ? last_advance_ + 1ms : Time::max();
  for (const auto& [serial, thread] : threads_) {
    if (!thread.stream) continue;
    const Duration wait =
        std::min(thread.stream->LongestNeglect(), DrainInterval(thread.switch_hz));
    deadline = std::min(deadline, last_advance_ + wait);
  }
  return deadline;
}

void PerfEngine::Advance(Time horizon) {
  table_.Advance();
  last_advance_ = Clock::now();
  for (auto& [serial, thread] : threads_) {
    if (!thread.stream) continue;
    thread.ReadStream(std::min(horizon, Clock::now()));
    thread.stream->SetTimers();
  }
  ReviewNap(horizon);
}

void PerfEngine::Rest() {
  EndNap();
  table_.WithdrawProbes();
  for (auto& [serial, thread] : threads_) thread.CloseStream();
}

}  // namespace stackpoll
