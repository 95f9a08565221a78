#include "gpu/agent_link.h"

#include <array>

#include "gpu/gpu_load.h"
#include "gpu/installation.h"
#include "gpu/safe_point.h"
#include "gpu/troubles.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// Longer than the agent takes to stop when its first attempt fails.
constexpr Duration kStopLimit = 8s;

// cuptiSubscribe has been seen to take 15 s on a busy GPU.
constexpr Duration kBusyLimit = 30s;

}  // namespace

AgentLink::AgentLink(const Process& process, AddressSpace& space, Sampler& sampler,
                     protocol::Level level, bool attaching, Sinks sinks)
    : process_(process),
      space_(space),
      sampler_(sampler),
      level_(level),
      attaching_(attaching),
      sinks_(std::move(sinks)),
      listener_(ListenForAgent(process.pid())) {
  if (!listener_ && errno == EADDRINUSE) {
    throw Error("another stackpoll is using the GPU agent of this process", "let it finish first");
  }
  if (!listener_) throw Error("cannot listen for the GPU agent: " + ErrnoText(), "use --gpu off");
  thread_ = std::thread([this] { Run(); });
}

AgentLink::~AgentLink() { Finish(); }

void AgentLink::Finish() {
  finishing_ = true;
  wakeup_.Signal();
  if (thread_.joinable()) thread_.join();
  listener_.Reset();
}

void AgentLink::Wait(pollfd request, Duration timeout) const {
  std::array<pollfd, 2> events{{request, {wakeup_.fd(), POLLIN, 0}}};
  const timespec limit = TimeoutUntil(Clock::now() + timeout);
  ppoll(events.data(), events.size(), &limit, nullptr);
  wakeup_.Clear();
}

UniqueFd AgentLink::Accept() {
  while (!finishing_) {
    if (UniqueFd socket = AcceptAgent(listener_, process_.pid())) return socket;
    Wait({listener_.get(), POLLIN, 0}, 1s);
  }
  return {};
}

void AgentLink::Run() {
  UniqueFd socket = Accept();
  if (!socket) return;
  SetBusy(true);
  Channel channel(std::move(socket));
  Converse(channel);
  channel.Close();
  SetBusy(false);
  phase_ = Phase::kEnded;
  if (!stopped_) {
    sinks_.warning({"gpu-ended-early",
                    "the GPU agent did not finish, because the target ended abruptly or called "
                    "exec, or the agent "
                    "was held up; GPU time after its last record counts as unknown"});
  }
  // After an exec a new agent calls, and its cuInit waits until it is answered or turned away.
  while (Accept()) {
  }
}

void AgentLink::Converse(Channel& channel) {
  std::optional<Time> stop_sent;
  Time last_heard = Clock::now();
  while (channel.open() && !stopped_) {
    if (finishing_ && !stop_sent) {
      channel.Send(protocol::Stop{});
      stop_sent = last_heard = Clock::now();
    }
    if (attempt_to_clear_ && !finishing_) ProveClear(channel);
    Wait(channel.poll_request(), attempt_to_clear_ && busy_ ? 2ms : 100ms);
    while (std::optional<protocol::Message> message = channel.Receive()) {
      Handle(std::move(*message), channel);
      last_heard = Clock::now();
    }
    const Time now = Clock::now();
    if (stop_sent && (now - last_heard > kStopLimit || now - *stop_sent > kBusyLimit)) return;
    if (busy_ && now - last_heard > kBusyLimit) return;
  }
}

void AgentLink::Handle(protocol::Message message, Channel& channel) {
  if (const auto* hello = std::get_if<protocol::Hello>(&message)) {
    if (hello->version == protocol::kVersion) {
      return channel.Send(protocol::Start{level_, CuptiCandidates(*space_.Refresh()),
                                          attaching_ && MayHaveEndlessKernel()});
    }
    sinks_.warning({kGpuUnavailable,
                    "no kernel times: the target holds the agent of another release of stackpoll; "
                    "use that release, or restart the target"});
    stopped_ = true;
  } else if (const auto* armed = std::get_if<protocol::Armed>(&message)) {
    attempt_to_clear_ = armed->attempt;
    clear_threads_.clear();
  } else if (const auto* busy = std::get_if<protocol::Busy>(&message)) {
    SetBusy(busy->busy);
  } else if (const auto* problem = std::get_if<protocol::Problem>(&message)) {
    sinks_.warning(Explain(*problem));
  } else {
    tracing_ |= std::holds_alternative<protocol::Device>(message);
    stopped_ |= std::holds_alternative<protocol::Stopped>(message);
    sinks_.message(std::move(message));
  }
}

void AgentLink::SetBusy(bool busy) {
  if (std::exchange(busy_, busy) != busy) busy ? sampler_.Pause() : sampler_.Resume();
  phase_ = busy ? Phase::kBusy : (tracing_ ? Phase::kTracing : Phase::kWatching);
}

// A thread that has once been seen outside the driver can only get back in through the gate.
void AgentLink::ProveClear(Channel& channel) {
  const auto threads = sampler_.Peek(100ms);
  if (!threads) return;
  bool all_clear = true;
  for (const ThreadSample& sample : *threads) {
    if (IsClearOfDriver(*sample.stack) || IsProfilerThread(sample.thread.name, *sample.stack)) {
      clear_threads_.insert(sample.thread.serial);
    }
    all_clear &= clear_threads_.contains(sample.thread.serial);
  }
  if (all_clear) channel.Send(protocol::Clear{*std::exchange(attempt_to_clear_, std::nullopt)});
}

}  // namespace stackpoll
