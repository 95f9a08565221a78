#include "gpu/session/cold_start.h"

#include <array>

#include "gpu/device/load_check.h"
#include "gpu/inject/thread_hold.h"
#include "gpu/session/attach.h"
#include "gpu/session/mapped_cubins.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// How long each attempt gives the queued work to end. The load takes up to three of its periods
// more to show that, so it gets fewer attempts.
constexpr auto kMarkTimeouts =
    std::to_array<Duration>({100ms, 100ms, 200ms, 200ms, 400ms, 800ms, 2s, 3s});
constexpr auto kLoadTimeouts = std::to_array<Duration>({100ms, 800ms, 3s});
constexpr Duration kLongestLoadPeriod = 1100ms;
constexpr Duration kBetweenAttempts = 200ms;

// A mark that takes this long to place is waiting for a lock that a held thread has, as one on a
// full queue has nearly all the time.
constexpr Duration kNudgeAfter = 15ms;
constexpr Duration kPlacingLimit = 500ms;

constexpr Duration kStoppingLimit = 200ms;
// CUPTI starts in some 20 ms, unless a held thread has a lock that it needs.
constexpr Duration kStartingLimit = 100ms;
// The start has been seen to take 15 s on a busy GPU.
constexpr Duration kLongestStart = 30s;
// It takes 2 ms, once the agent's thread has a core.
constexpr Duration kSubscribingLimit = 500ms;
constexpr int kSubscribingAttempts = 3;

}  // namespace

ColdStart::ColdStart(const Process& process, AddressSpace& space, Sampler& sampler, Link link,
                     protocol::Cold cold)
    : process_(process),
      space_(space),
      sampler_(sampler),
      link_(std::move(link)),
      cold_(std::move(cold)) {}

void ColdStart::Note(const protocol::Message& message) {
  if (const auto* mark = std::get_if<protocol::Marked>(&message); mark && mark->number == marks_) {
    placed_ = true;
    reached_ = mark->reached;
  }
  if (std::holds_alternative<protocol::MarkRefused>(message)) cold_.can_mark = false;
  armed_ |= std::holds_alternative<protocol::Armed>(message);
  subscribing_ |= armed_;
  started_ |= std::holds_alternative<protocol::CuptiStarted>(message);
}

std::optional<protocol::Problem> ColdStart::Run() {
  if (const std::optional<protocol::ErrorCode> error = StartCupti()) return {{*error}};
  if (!Await([this] { return started_; }, Clock::now() + kLongestStart) && !ended_) {
    return {{protocol::ErrorCode::kStartUnfinished, "CUPTI has not returned"}};
  }
  for (int attempt = 0; !subscribing_ && !ended_; ++attempt) {
    if (attempt == kSubscribingAttempts) {
      return {{protocol::ErrorCode::kStartUnfinished, "the target's threads would not stop"}};
    }
    if (attempt > 0) Pause();
    const Time latest = Clock::now() + kStoppingLimit;
    SubscribeUnder(ThreadHold(process_, space_, kStoppingLimit + kSubscribingLimit), latest);
  }
  return std::nullopt;
}

std::optional<protocol::ErrorCode> ColdStart::StartCupti() {
  if (cold_.can_mark && StartByMarks()) return std::nullopt;
  if (cold_.can_mark) return protocol::ErrorCode::kKernelNeverEnded;
  // The process may have graphs. If one launches others, its next run after CUPTI's start ends in
  // error 719, even with nothing traced (CUPTI 13.0, driver 580).
  if (HasKernelThatLaunchesGraphs(*space_.current())) return protocol::ErrorCode::kDeviceGraphs;
  return StartByLoad();
}

bool ColdStart::StartByMarks() {
  Duration least{};
  for (const Duration timeout : kMarkTimeouts) {
    if (timeout < least) continue;
    const Time began = Clock::now();
    if (TryMark(timeout)) return true;
    // A thread that waits in one copy after another can keep the mark from the driver's lock for
    // seconds. Holding it again is the quicker way, unless it waits for a long kernel.
    if (!placed_ && cold_.can_mark && timeout == kMarkTimeouts[0]) {
      Pause();
      continue;
    }
    if (!AwaitWorkInFlight() || !cold_.can_mark) return false;
    // The next work is likely to take as long as the first did.
    if (least == Duration{})
      least = std::min(Clock::now() - began, kMarkTimeouts[kMarkTimeouts.size() - 2]);
    Pause();
  }
  return false;
}

bool ColdStart::TryMark(Duration timeout) {
  if (ended_) return false;
  Time marked_since = Time::min();
  const Time deadline = Clock::now() + timeout;
  placed_ = reached_ = false;
  const bool started = StartOnce(std::max(timeout, kPlacingLimit), [&](ThreadHold& hold) {
    // A thread that was not held has run since the last mark, and may have queued more work.
    if (const Time since = hold.since(); std::exchange(marked_since, since) != since) {
      placed_ = reached_ = false;
      link_.channel.Send(protocol::Mark{++marks_});
    }
    if (!placed_ && Clock::now() > hold.since() + kNudgeAfter) hold.Nudge();
    given_up_ = !cold_.can_mark || (placed_ && !reached_ && Clock::now() > deadline);
    return reached_;
  });
  // If the threads could not be held, there is no mark to wait for.
  reached_ |= marked_since == Time::min();
  return started;
}

// Waits with no thread held, since a kernel may run for hours. The host is sampled meanwhile.
bool ColdStart::AwaitWorkInFlight() {
  const auto over = [this] { return reached_ || !cold_.can_mark; };
  if (Await(over, Clock::now() + 500ms)) return true;
  link_.set_busy(false);
  if (!Await(over, Time::max())) return false;
  link_.set_busy(true);
  return true;
}

std::optional<protocol::ErrorCode> ColdStart::StartByLoad() {
  std::vector<Gpu> gpus;
  Duration period{};
  for (const std::string& uuid : cold_.gpus) {
    Gpu& gpu = gpus.emplace_back(Gpu{uuid, NvmlGpu::Find(uuid)});
    if (gpu.nvml) gpu.periods = gpu.nvml->TakeLoads();
    if (gpu.periods.empty()) {
      // Without a context, no kernel can be running.
      const auto no_context = [this](ThreadHold&) { return !HasCudaContext(process_); };
      if (!HasCudaContext(process_) && StartOnce({}, no_context)) return std::nullopt;
      return protocol::ErrorCode::kLoadUnknown;
    }
    period = std::max(period, Duration{gpu.periods.back().end_ns - gpu.periods.back().begin_ns});
  }
  const auto all_idle = [&](ThreadHold& hold) {
    return std::ranges::all_of(gpus, [&](Gpu& gpu) {
      if (link_.is_idle && link_.is_idle(gpu.uuid, hold.since())) return true;
      std::ranges::copy(gpu.nvml->TakeLoads(), std::back_inserter(gpu.periods));
      return HasGoneIdle(gpu.periods, MonotonicNs(hold.since()));
    });
  };
  for (const Duration timeout : kLoadTimeouts) {
    if (ended_) break;
    if (StartOnce(timeout + 3 * std::min(period, kLongestLoadPeriod), all_idle)) {
      return std::nullopt;
    }
    Pause();
  }
  return protocol::ErrorCode::kKernelNeverEnded;
}

bool ColdStart::StartOnce(Duration limit, const std::function<bool(ThreadHold&)>& is_idle) {
  sampler_.AwaitRest();
  const Time deadline = Clock::now() + kStoppingLimit + limit;
  ThreadHold hold(process_, space_, kStoppingLimit + limit + kStartingLimit + kSubscribingLimit);
  bool idle = false;
  given_up_ = false;
  Await([&] { return hold.holds() && ((idle = is_idle(hold)) || given_up_); },
        std::min(Clock::now() + std::max(limit, kNudgeAfter), deadline));
  if (!idle) return false;
  link_.channel.Send(protocol::StartCupti{});
  if (AwaitUnderHold([this] { return started_; }, Clock::now() + kStartingLimit)) {
    SubscribeUnder(hold, std::min(deadline, Clock::now()) + kStartingLimit);
  }
  return true;
}

// The hold must last for kSubscribingLimit after `latest`. It is kept until callbacks are on, since
// a graph that is launched meanwhile never gets lines.
void ColdStart::SubscribeUnder(const ThreadHold& hold, Time latest) {
  if (subscribing_ || !AwaitUnderHold([&] { return hold.holds(); }, latest)) return;
  subscribing_ = true;
  link_.channel.Send(protocol::Subscribe{});
  AwaitUnderHold([this] { return armed_; }, Clock::now() + kSubscribingLimit);
}

// The agent has been told to go ahead, so the end of the profile must not release the threads.
bool ColdStart::AwaitUnderHold(const std::function<bool()>& condition, Time deadline) {
  while (link_.channel.open() && Clock::now() < deadline) {
    if (condition()) return true;
    ended_ |= !link_.listen();
  }
  return false;
}

bool ColdStart::Await(const std::function<bool()>& condition, Time deadline) {
  while (!ended_ && Clock::now() < deadline) {
    if (condition()) return true;
    ended_ = !link_.listen();
  }
  return false;
}

void ColdStart::Pause() {
  Await([] { return false; }, Clock::now() + kBetweenAttempts);
}

}  // namespace stackpoll
