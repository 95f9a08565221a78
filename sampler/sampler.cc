#include "sampler/sampler.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <future>

#include "process/ptrace/tracer_process.h"
#include "sampler/idle_core.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// How often to check that the target still runs.
constexpr Duration kCheckInterval = 50ms;

constexpr Duration kReadAheadInterval = 10ms;

// Timers get new periods only between batches.
constexpr double kInstantsPerBatch = 12;
constexpr Duration kLongestBatch = 100ms;

// How long missed instants may delay the periodic work.
constexpr Duration kCatchUpLimit = 1ms;

// How long to wait at the end for a thread that has not stopped yet.
constexpr Duration kDrainLimit = 1s;

std::uint64_t RandomSeed() {
  std::random_device device;
  return (std::uint64_t{device()} << 32U) | device();
}

}  // namespace

Sampler::Sampler(Job& job, EngineChoice engine, double rate_hz, Until until)
    : job_(job),
      until_(until),
      engine_(engine, job, rate_hz),
      unwinding_(std::make_unique<UnwindStage>()),
      thread_([this] { Run(); }) {}

Sampler::~Sampler() {
  Stop();
  if (thread_.joinable()) thread_.join();
}

void Sampler::Start(const Plan& plan, Time start, UnwindStage::Sink sink) {
  const std::lock_guard lock(mutex_);
  sink_ = std::move(sink);
  plan_ = plan;
  start_ = start;
  earliest_end_ = start + plan.duration.value_or(0s);
  due_ = schedule_.emplace(plan, start, RandomSeed()).Next(0);
  wakeup_.Signal();
}

void Sampler::Pause() {
  const std::lock_guard lock(mutex_);
  if (pauses_++ == 0) paused_at_ = Clock::now();
  wakeup_.Signal();
}

void Sampler::Resume() {
  const std::lock_guard lock(mutex_);
  const Time now = Clock::now();
  progress_ = ProgressLocked(now);
  paused_at_ = now;
  resting_ &= --pauses_ > 0;
  wakeup_.Signal();
}

void Sampler::AwaitRest(Duration limit) {
  std::unique_lock lock(mutex_);
  rested_.wait_for(lock, limit, [this] { return resting_ || is_done_; });
}

std::optional<Time> Sampler::NextDueLocked() const {
  if (!due_) return std::nullopt;
  const Time due = *due_ + progress_.paused;
  // A batch may have put off some from before the pause.
  if (pauses_ > 0 && !(progress_.batching && due < paused_at_)) return std::nullopt;
  return due;
}

SamplingProgress Sampler::progress() const {
  const std::lock_guard lock(mutex_);
  return ProgressLocked(Clock::now());
}

SamplingProgress Sampler::ProgressLocked(Time now) const {
  SamplingProgress progress = progress_;
  if (!schedule_) return progress;
  now = std::max(ended_at_.value_or(now), start_);
  progress.elapsed = now - start_;
  if (pauses_ > 0) progress.paused += now - std::clamp(paused_at_, start_, now);
  return progress;
}

std::optional<std::vector<ThreadSample>> Sampler::TakeSnapshot(Duration timeout) {
  const auto promise = std::make_shared<std::promise<std::vector<ThreadSample>>>();
  auto result = promise->get_future();
  {
    const std::lock_guard lock(mutex_);
    snapshot_requests_.emplace_back(
        [promise](InstantSample sample) { promise->set_value(std::move(sample.threads)); });
  }
  wakeup_.Signal();
  if (result.wait_for(timeout) != std::future_status::ready) return std::nullopt;
  return result.get();
}

void Sampler::Stop() {
  const std::lock_guard lock(mutex_);
  stop_ = true;
  wakeup_.Signal();
}

SamplingEnd Sampler::Join() {
  thread_.join();
  unwinding_.reset();
  if (failure_) std::rethrow_exception(failure_);
  return end_;
}

// When the tracer exits, the kernel releases any thread of the target that never stopped.
void Sampler::Run() {
  const auto keep_failure = [this](const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception&) {
      if (!failure_) failure_ = std::current_exception();
    }
  };
  const auto sample = [&] {
    keep_failure([this] { end_ = Loop(); });
    {
      const std::lock_guard lock(mutex_);
      ended_at_ = Clock::now();
    }
    Drain();
  };
  keep_failure([&] { RunInTracerProcess(job_.roots().front()->process, sample); });
  {
    const std::lock_guard lock(mutex_);
    is_done_ = true;
  }
  rested_.notify_all();
  done_.Signal();
}

SamplingEnd Sampler::Loop() {
  PunctualThread punctual;
  IdleCoreSeeker seeker;
  first_exit_ = job_.roots().front()->process.OpenExitNotice();
  Time checked_at;
  Duration interval = kCheckInterval;
  for (;;) {
    ServeInstants(punctual);
    ServeRequests();
    const Time now = Clock::now();
    if (!engine_.holds_threads() || now >= checked_at + 2 * kCheckInterval) punctual.Restrain(now);
    const Time next_check = checked_at + (first_exit_ ? interval : kCheckInterval);
    if (now >= next_check && (!engine_.holds_threads() || now >= next_check + kCheckInterval)) {
      if (const std::optional<SamplingEnd> end = CheckJob()) return *end;
      // An idle core wakes late more often than a busy one.
      if (engine_.has_streams() || engine_.reads_python()) seeker.Seek(now, punctual.real_time());
      checked_at = now;
    }
    // Only then is each of our wake-ups at the target's cost.
    batching_ = seeker.all_busy() && !batches_forbidden_ && engine_.CanBatch(now);
    Time horizon = Time::max();
    Time end = Time::max();
    Duration batch_time{};
    {
      const std::lock_guard lock(mutex_);
      progress_.batching = batching_;
      interval = first_exit_ ? plan_.Stretch(kCheckInterval, progress_.batching) : kCheckInterval;
      batch_time = std::min(FromSeconds(kInstantsPerBatch / plan_.MeanRate()), kLongestBatch);
      if (stop_) return SamplingEnd::kStopped;
      if (schedule_ && pauses_ == 0) {
        horizon = NextDueLocked().value_or(earliest_end_ + progress_.paused);
        if (!due_ && now >= horizon) return SamplingEnd::kPlanFulfilled;
        if (now < earliest_end_ + progress_.paused) end = earliest_end_ + progress_.paused;
      }
    }
    const bool first_was_alive = !!first_exit_;
    // The profilers of a job's ranks then wake together.
    const Time batch = std::max(NextMultiple(now, batch_time), horizon);
    Wait(std::min(now + interval, batching_ && now < horizon ? std::min(batch, end) : horizon),
         horizon);
    if (first_was_alive && !first_exit_) checked_at = {};
  }
}

std::optional<SamplingEnd> Sampler::CheckJob() {
  // The engine prunes the descendants as it finds their threads gone, but only at an instant.
  const auto prune = [this](const TargetPtr& target) { return job_.Prune(target); };
  const bool roots_gone = std::ranges::count_if(job_.roots(), prune) == std::ssize(job_.roots());
  if (!std::exchange(swept_, false) || roots_gone) std::ranges::for_each(job_.Targets(), prune);
  const Target& first = *job_.roots().front();
  if (until_ == Until::kFirstIsGone ? !first.exited && !first.lost_access : !job_.Targets().empty())
    return std::nullopt;
  const bool lost = std::ranges::any_of(
      job_.roots(), [](const TargetPtr& root) { return root->lost_access.load(); });
  return lost ? SamplingEnd::kAccessLost : SamplingEnd::kTargetExited;
}

// Missed instants are dropped in a row. With thousands of threads, the periodic work between two
// takes longer than their gap, and we would never be on time again.
void Sampler::ServeInstants(PunctualThread& punctual) {
  const Time limit = Clock::now() + kCatchUpLimit;
  for (Served served; (served = ServeInstant(punctual)) != Served::kNoneDue;) {
    if (batching_) continue;
    if (served == Served::kBegun || engine_.holds_threads() || Clock::now() > limit) return;
  }
}

Sampler::Served Sampler::ServeInstant(PunctualThread& punctual) {
  std::unique_lock lock(mutex_);
  const std::optional<Time> due = NextDueLocked();
  if (!due || *due > Clock::now()) return Served::kNoneDue;
  lock.unlock();
  const Time began = Clock::now();
  const Duration queued =
      batching_ ? Duration{0}
                : std::min(punctual.TakeTimeQueued(*due).value_or(Duration::max()), began - *due);
  const bool begun = !unwinding_->full() && engine_.Begin(*due, queued, batching_);
  swept_ |= begun;
  lock.lock();
  // The first instant sets the engine up, which has taken 25 ms in a virtual machine.
  if (progress_.taken == 0 && Clock::now() - began > kMaxLateness) {
    progress_.paused += Clock::now() - began;
  }
  ++(begun ? progress_.taken : progress_.missed);
  due_ = schedule_->Next(progress_.taken);
  if (!begun) return Served::kMissed;
  begun_.push_back({.due = *due,
                    .sample = {.lateness = batching_ ? Duration{0} : began - *due,
                               .queued = queued,
                               .progress = ProgressLocked(Clock::now())},
                    .sink = [this](InstantSample unwound) { sink_(std::move(unwound)); },
                    .leisure = plan_.Leisure(batching_)});
  return Served::kBegun;
}

void Sampler::RestIfPausedLocked() {
  if (pauses_ == 0) return;
  engine_.Recall();
  if (resting_ || engine_.holds_threads()) return;
  engine_.Rest();
  resting_ = true;
  rested_.notify_all();
}

void Sampler::ServeRequests() {
  std::unique_lock lock(mutex_);
  std::vector<UnwindStage::Sink> requests = std::exchange(snapshot_requests_, {});
  RestIfPausedLocked();
  lock.unlock();
  for (UnwindStage::Sink& sink : requests) {
    begun_.push_back({.due = Clock::now(), .sink = std::move(sink)});
    engine_.BeginInspection();
  }
}

void Sampler::SubmitFinished() {
  const std::size_t before = begun_.size();
  while (!begun_.empty()) {
    std::optional<Snapshot> snapshot = engine_.TakeFinished();
    if (!snapshot) break;
    begun_.front().snapshot = std::move(*snapshot);
    unwinding_->Submit(std::move(begun_.front()));
    begun_.pop_front();
  }
  if (begun_.size() < before) unwinding_->Announce();
  if (!begun_.empty()) ReadAhead();
}

// One thread can hold all snapshots back, and a new process may be gone before they are unwound.
void Sampler::ReadAhead() {
  const Time now = Clock::now();
  if (now < std::max(begun_.front().due, read_ahead_at_) + kReadAheadInterval) return;
  read_ahead_at_ = now;
  for (TargetPtr& target : job_.Targets()) unwinding_->ReadAhead(std::move(target));
}

void Sampler::Wait(Time deadline, Time horizon) {
  SubmitFinished();
  const auto [stops, rings] = engine_.fds();
  std::array<pollfd, 4> events{{{stops, POLLIN, 0},
                                {rings, POLLIN, 0},
                                {wakeup_.fd(), POLLIN, 0},
                                {first_exit_.get(), POLLIN, 0}}};
  const Time engine_deadline = engine_.deadline();
  const timespec timeout = TimeoutUntil(std::min(deadline, engine_deadline));
  ppoll(events.data(), events.size(), &timeout, nullptr);
  if (events[2].revents != 0) wakeup_.Clear();
  if (events[3].revents != 0) first_exit_.Reset();
  if (events[0].revents != 0 || events[1].revents != 0 || Clock::now() >= engine_deadline) {
    engine_.Advance(horizon);
  }
}

void Sampler::Drain() {
  const Time limit = Clock::now() + kDrainLimit;
  const auto is_over = [&] {
    SubmitFinished();
    engine_.Recall();
    return (!engine_.holds_threads() && begun_.empty()) || Clock::now() >= limit;
  };
  while (!is_over()) {
    Wait(limit, Time::max());
    const std::lock_guard lock(mutex_);
    RestIfPausedLocked();
  }
  engine_.Rest();
  engine_.Abandon();
  SubmitFinished();
}

}  // namespace stackpoll
