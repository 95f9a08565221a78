// The part of ThreadTracker that answers instants from a perf stream.
#include <algorithm>

#include "sampler/thread/thread_tracker.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

// A thread that has gone to sleep must not hold its instants back for long.
constexpr Duration kLongestWithoutSample = std::chrono::milliseconds(250);

// Each switch costs a thread with a stream a sample. On a core that it shares with us, we cause up
// to three for each instant ourselves, which come on top of these.
constexpr double kMostSwitchHz = 5'000;
constexpr Duration kRestlessness = std::chrono::milliseconds(500);

constexpr Duration kIdleStreamLife = std::chrono::seconds(5);
constexpr Duration kRecently = std::chrono::milliseconds(100);

}  // namespace

// Python's frames are on the heap, and are gone by the time that a stream's sample is read.
bool ThreadTracker::PerfServes() const {
  return setting_.has_perf && !watch_.hints()->runs_python && !PrefersStop();
}

void ThreadTracker::ReviewStream(Time now) {
  const double most_hz = kMostSwitchHz + 3 / Seconds(setting_.gap);
  if (watch_.rates().runs > most_hz / (now < restless_until_ ? 2 : 1))
    restless_until_ = now + kRestlessness;
  const bool suits = now >= restless_until_ && PerfServes();
  if (stream_) {
    if (!suits || stream_->ended() || now - stream_->last_record() > kIdleStreamLife)
      return CloseStream();
    return stream_->Retune(without_sample_.size());
  }
  if (!suits || last_ran_ != now || now < std::max(stream_from_, new_until_)) return;
  stream_ = PerfStream::Open(watch_, setting_.streams, setting_.wakers, setting_.gap, new_thread_);
  if (!stream_) stream_from_ = now + std::chrono::seconds(1);
}

bool ThreadTracker::AnswerFromStream(Snapshot& snapshot, const Timing& timing) {
  ReadStream(snapshot.time);
  std::optional<CoreState> state = stream_->state();
  if (!state || !PerfServes()) return false;
  // Open events go on working after the target has become non-dumpable. In a batch, the thread may
  // also have exited since the instant.
  if (timing.now - checked_at_ > kRecently && !watch_.Exists() &&
      watch_.target().process.HasMemory(watch_.identity().tid)) {
    return false;
  }
  if (timing.now - checked_at_ > kRecently) checked_at_ = timing.now;

  const bool ran_lately = stream_->last_record() > snapshot.time - kRecently;
  if (ran_lately) watch_.NoteActivity();
  // The stream's own records will not do for its rate of switches: a full ring drops them.
  if (!timing.overdue && watch_.UpdateCounts()) {
    watch_.UpdateRates(timing.now);
    account_.Update(watch_.counts(), false);
  }
  draws_ = false;
  if (capture_ && !capture_->stops_thread() && state == CoreState::kBlocked) DropProbe();

  if (state == CoreState::kRunning) {
    staying_.reset();
    ++snapshot.awaited;
    without_sample_.push_back(&snapshot);
    ReadStream(snapshot.time);
    return true;
  }
  ran_unseen_ &= account_.awake_owed() >= 1;
  if (state == CoreState::kBlocked && ran_unseen_) {
    account_.CountAwake();
    Add(snapshot, CoreState::kRunning, stream_->Guess());
    return true;
  }
  if (state == CoreState::kRunnable) account_.CountRunnable();
  if (state == CoreState::kBlocked && ran_lately && account_.TakeRunnable())
    state = CoreState::kRunnable;
  Add(snapshot, *state, {.copy = stream_->RestingStack()});
  return true;
}

// An instant without a sample waits for the next. A poll would come too late, and so turn work into
// sleep.
void ThreadTracker::ReadStream(Time horizon) {
  stream_->Read(horizon);
  for (; !without_sample_.empty(); without_sample_.pop_front()) {
    Snapshot& snapshot = *without_sample_.front();
    std::optional<RawStack> sample = stream_->TakeSample();
    if (!sample && horizon < StreamDeadline()) return;
    // The unwinder would notice that too, but one held instant can keep it waiting for long.
    if (sample && sample->copy && !watch_.hints()->runs_python)
      LocatePythonThread(watch_.identity().tid, *watch_.target().space.current(), *sample->copy);
    --snapshot.awaited;
    Add(snapshot, CoreState::kRunning, sample ? std::move(*sample) : stream_->Guess());
  }
}

Time ThreadTracker::StreamDeadline() const {
  return without_sample_.empty() ? Time::max()
                                 : without_sample_.front()->time + kLongestWithoutSample;
}

void ThreadTracker::CloseStream() {
  if (!stream_) return;
  ReadStream(Time::max());
  if (stream_->Guess().copy) awake_.NoteUsed(stream_->Guess());
  // Polls from its own core may never find it asleep.
  if (stream_->last_sleep()) asleep_.NoteUsed({.copy = stream_->last_sleep()});
  stream_.reset();
}

}  // namespace stackpoll
