#include "sampler/sampler.h"

#include <poll.h>

#include <array>
#include <csignal>
#include <future>

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// How often to check that the target still runs.
constexpr Duration kCheckInterval = 50ms;

// How long to wait at the end for a thread that has not stopped yet.
constexpr Duration kDrainLimit = 1s;

std::uint64_t RandomSeed() {
  std::random_device device;
  return (std::uint64_t{device()} << 32U) | device();
}

}  // namespace

Sampler::Sampler(const Process& process, AddressSpace& space, std::unique_ptr<Engine> engine)
    : process_(process),
      engine_(std::move(engine)),
      unwinding_(std::make_unique<UnwindStage>(space)),
      thread_([this] { Run(); }) {}

Sampler::~Sampler() {
  Stop();
  if (thread_.joinable()) thread_.join();
}

void Sampler::Start(const Plan& plan, Time start, UnwindStage::Sink sink) {
  const std::lock_guard lock(mutex_);
  sink_ = std::move(sink);
  start_ = start;
  earliest_end_ = start + plan.duration.value_or(0s);
  due_ = schedule_.emplace(plan, start, RandomSeed()).Next(0);
  wakeup_.Signal();
}

void Sampler::Pause() {
  const std::lock_guard lock(mutex_);
  PauseLocked();
}

void Sampler::Resume() {
  const std::lock_guard lock(mutex_);
  ResumeLocked();
}

void Sampler::PauseLocked() {
  if (pauses_++ == 0) paused_at_ = Clock::now();
}

void Sampler::ResumeLocked() {
  const Time now = Clock::now();
  progress_ = ProgressLocked(now);
  paused_at_ = now;
  --pauses_;
  wakeup_.Signal();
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

std::optional<std::vector<ThreadSample>> Sampler::Peek(Duration timeout) {
  const auto promise = std::make_shared<std::promise<std::vector<ThreadSample>>>();
  auto result = promise->get_future();
  {
    const std::lock_guard lock(mutex_);
    peeks_.emplace_back(
        [promise](InstantSample sample) { promise->set_value(std::move(sample.threads)); });
  }
  wakeup_.Signal();
  if (result.wait_for(timeout) != std::future_status::ready) return std::nullopt;
  return result.get();
}

void Sampler::SuspendProfiler() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(suspend_, true)) PauseLocked();
  wakeup_.Signal();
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

// When this thread exits, the kernel releases any thread of the target that never stopped.
void Sampler::Run() {
  try {
    end_ = Loop();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  {
    const std::lock_guard lock(mutex_);
    ended_at_ = Clock::now();
  }
  Drain();
  is_done_ = true;
  done_.Signal();
}

SamplingEnd Sampler::Loop() {
  PunctualThread punctual;
  Time next_check = Clock::now();
  for (;;) {
    ServeSchedule(punctual);
    ServeRequests();
    if (engine_->lost_access()) return SamplingEnd::kAccessLost;
    const Time now = Clock::now();
    if (now >= next_check && (!engine_->holds_threads() || now >= next_check + kCheckInterval)) {
      if (!process_.LiveThread()) return SamplingEnd::kTargetExited;
      punctual.Restrain(now);
      next_check = now + kCheckInterval;
    }
    Time deadline = now + kCheckInterval;
    {
      const std::lock_guard lock(mutex_);
      if (stop_) return SamplingEnd::kStopped;
      if (schedule_ && pauses_ == 0) {
        const Time next = due_.value_or(earliest_end_) + progress_.paused;
        if (!due_ && now >= next) return SamplingEnd::kPlanFulfilled;
        deadline = std::min(deadline, next);
      }
    }
    Wait(deadline);
  }
}

void Sampler::ServeSchedule(PunctualThread& punctual) {
  std::unique_lock lock(mutex_);
  const Time now = Clock::now();
  for (; pauses_ == 0 && due_; due_ = schedule_->Next(progress_.taken)) {
    const Duration lateness = now - (*due_ + progress_.paused);
    if (lateness < 0s) return;
    if (lateness > kMaxLateness || unwinding_->full()) {
      ++progress_.missed;
      continue;
    }
    ++progress_.taken;
    InstantSample sample{.time = now, .lateness = lateness, .progress = ProgressLocked(now)};
    due_ = schedule_->Next(progress_.taken);
    lock.unlock();
    // An instant at which no thread was left is no sample.
    Begin(now, std::move(sample), [this](InstantSample unwound) {
      if (!unwound.threads.empty()) sink_(std::move(unwound));
    });
    begun_.back().sample.queued = std::min(lateness, punctual.TakeTimeQueued().value_or(lateness));
    return;
  }
}

void Sampler::ServeRequests() {
  std::unique_lock lock(mutex_);
  if (suspend_ && !engine_->holds_threads()) {
    static_cast<void>(raise(SIGSTOP));
    suspend_ = false;
    ResumeLocked();
  }
  if (suspend_) return;
  std::vector<UnwindStage::Sink> peeks = std::exchange(peeks_, {});
  lock.unlock();
  for (UnwindStage::Sink& sink : peeks) Begin(Clock::now(), {}, std::move(sink));
}

void Sampler::Begin(Time now, InstantSample sample, UnwindStage::Sink sink) {
  begun_.push_back({.sample = std::move(sample), .sink = std::move(sink)});
  engine_->Begin(now);
}

void Sampler::Wait(Time deadline) {
  while (std::optional<Snapshot> snapshot = engine_->TakeFinished()) {
    begun_.front().snapshot = std::move(*snapshot);
    unwinding_->Submit(std::move(begun_.front()));
    begun_.pop_front();
  }
  std::array<pollfd, 2> events{{{engine_->fd(), POLLIN, 0}, {wakeup_.fd(), POLLIN, 0}}};
  const timespec timeout = TimeoutUntil(deadline);
  if (ppoll(events.data(), events.size(), &timeout, nullptr) <= 0) return;
  if (events[0].revents != 0) engine_->Advance();
  if (events[1].revents != 0) wakeup_.Clear();
}

void Sampler::Drain() {
  const Time limit = Clock::now() + kDrainLimit;
  while (engine_->holds_threads() && Clock::now() < limit) Wait(limit);
  engine_->Abandon();
  Wait(Clock::now());
}

}  // namespace stackpoll
