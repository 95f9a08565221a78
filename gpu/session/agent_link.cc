#include "gpu/session/agent_link.h"

#include <fmt/format.h>

#include "base/byte_reader.h"
#include "gpu/protocol/error_codes.h"
#include "gpu/session/attach.h"
#include "process/permission.h"
#include "runtimes/cuda.h"
#include "runtimes/stack_owners.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// Longer than the agent takes to stop when its first attempt fails.
constexpr Duration kStopLimit = 8s;

// CUPTI's start has been seen to take 15 s on a busy GPU.
constexpr Duration kBusyLimit = 30s;

// Names and cubins are kept until the end.
constexpr std::size_t kMostKeptBytes = std::size_t{1} << 30U;

std::size_t KeptBytes(const protocol::Message& message) {
  constexpr std::size_t kOverhead = 256;
  if (const auto* name = std::get_if<protocol::Name>(&message))
    return kOverhead + name->text.size();
  const auto* cubin = std::get_if<protocol::CubinImage>(&message);
  return cubin != nullptr ? kOverhead + cubin->bytes.size() : 0;
}

StackCopy CopyOf(const protocol::Launch& launch) {
  StackCopy copy{.copied_at = std::min(FromMonotonicNs(launch.time_ns), Clock::now())};
  for (const auto& [number, value] : launch.registers) {
    if (number < copy.registers.values.size()) copy.registers.values[number] = value;
  }
  const std::span<const std::byte> bytes = AsBytes(launch.stack);
  copy.top = {RuntimeAddress{copy.registers.sp()}, {bytes.begin(), bytes.end()}};
  return copy;
}

// The innermost frames are those of the callback in which the stack was taken.
void DropCallback(CallStack& stack) {
  const auto outermost = std::find_if(stack.frames.rbegin(), stack.frames.rend(), [](auto& frame) {
    return frame.module != nullptr &&
           (IsAgent(frame.module->path()) || IsCupti(frame.module->path()));
  });
  stack.DropInnermost(static_cast<std::size_t>(stack.frames.rend() - outermost));
}

}  // namespace

AgentLink::AgentLink(const Process& process, AddressSpace& space, Sampler& sampler,
                     Container& container, Options options, Sinks sinks)
    : process_(process),
      space_(space),
      sampler_(sampler),
      container_(container),
      options_(std::move(options)),
      sinks_(std::move(sinks)),
      listener_(container.Listen()),
      cubins_(
          space, sinks_.names, [this](const protocol::Message& m) { channel_.Send(m); },
          sinks_.message) {
  thread_ = std::thread([this] {
    Run();
    listener_.Reset();  // A later agent is not to wait for an answer.
  });
}

AgentLink::~AgentLink() { Finish(); }

void AgentLink::EndSampling() {
  ending_sampling_ = true;
  wakeup_.Signal();
}

void AgentLink::Stop() {
  finishing_ = true;
  wakeup_.Signal();
}

void AgentLink::Finish() {
  Stop();
  if (thread_.joinable()) thread_.join();
}

void AgentLink::Wait(pollfd request, Duration timeout) const {
  wakeup_.Wait(Clock::now() + timeout, request);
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
  channel_ = Channel(std::move(socket));
  try {
    ExchangeMessages();
  } catch (const std::exception& error) {
    sinks_.warning(
        {kGpuUnavailable, std::string{"the GPU agent's data was cut off: "} + error.what()});
  }
  channel_.Close();
  cubins_.Finish();
  if (in_range_) options_.range->Switch(false);
  SetBusy(false);
  phase_ = Phase::kEnded;
  if (!stopped_) {
    sinks_.warning({"gpu-ended-early",
                    "the GPU agent did not finish, because the target ended abruptly or called "
                    "exec, or the agent was held up; GPU time from the first work without a "
                    "record counts as unknown"});
  }
  // After an exec a new agent connects, and its cuInit waits until we answer or hang up.
  while (Accept()) {
  }
}

void AgentLink::ExchangeMessages() {
  std::optional<Time> stop_sent;
  last_message_at_ = Clock::now();
  while (channel_.open() && !stopped_) {
    if (cold_) StartCold(*std::exchange(cold_, std::nullopt));
    cubins_.Advance();
    if ((finishing_ || giving_up_) && cubins_.idle() && !stop_sent) {
      channel_.Send(protocol::Stop{});
      stop_sent = last_message_at_ = Clock::now();
    }
    if (tracing_ && ending_sampling_.exchange(false)) channel_.Send(protocol::EndSampling{});
    if (attempt_to_clear_ && !finishing_) ProveClear();
    Listen((attempt_to_clear_ && busy_) || !cubins_.idle() ? 2ms : 100ms);
    ForwardLoads();
    const Time now = Clock::now();
    if (stop_sent && (now - last_message_at_ > kStopLimit || now - *stop_sent > kBusyLimit)) return;
    if (busy_ && now - last_message_at_ > kBusyLimit) return;
  }
}

void AgentLink::Listen(Duration timeout) {
  Wait(channel_.poll_request(), timeout);
  // A target that never stops sending must not keep us from ending.
  for (const Time limit = Clock::now() + 1s; std::optional message = channel_.Receive();) {
    Handle(std::move(*message));
    last_message_at_ = Clock::now();
    // After a refused Hello, the rest may be in another release's encoding.
    if (stopped_) return;
    if (last_message_at_ > limit) return wakeup_.Signal();
  }
}

void AgentLink::Handle(protocol::Message message) {
  kept_bytes_ += KeptBytes(message);
  if (kept_bytes_ > kMostKeptBytes) {
    throw Error(fmt::format("it sent over {} GB of names and kernels", kMostKeptBytes >> 30U));
  }
  if (cold_start_) cold_start_->Note(message);
  tracing_ |= std::holds_alternative<protocol::Device>(message);
  stopped_ |= std::holds_alternative<protocol::Stopped>(message);
  std::visit([this](auto& alternative) { this->Take(alternative); }, message);
}

void AgentLink::Take(protocol::Hello& hello) {
  if (hello.version == protocol::kVersion) return;
  sinks_.warning({kGpuUnavailable,
                  "no kernel times: the target holds the agent of another release of stackpoll; "
                  "restart the target to get them"});
  stopped_ = true;
}

void AgentLink::Take(protocol::Challenge& challenge) {
  if (std::exchange(answered_, true)) return;
  const pid_t tid = process_.AnyThread();
  const auto answer = ReadValue<std::uint64_t>(tid, RuntimeAddress{challenge.address});
  try {
    if (!answer) throw Error("the target's memory cannot be read", HowToGet("SYS_PTRACE"));
    protocol::Start start{*answer, options_.level, container_.OfferCupti(),
                          options_.range != nullptr};
    // The agent reads Python frames with process_vm_readv, which a filter is likely to forbid.
    start.filtered = HasStricterSeccomp(process_);
    if (!start.filtered) python_ = space_.current()->python;
    if (python_.interpreter) AppendValue(start.python, python_.interpreter->runtime());
    channel_.Send(start);
  } catch (const Error& error) {
    sinks_.warning({kGpuUnavailable, "no kernel times: " + error.Sentence()});
    stopped_ = true;
  }
}

void AgentLink::Take(protocol::Cold& cold) {
  if (!cold_start_) cold_ = std::move(cold);
}

void AgentLink::StartCold(const protocol::Cold& cold) {
  const auto listen = [this] {
    Listen(2ms);
    return channel_.open() && !stopped_ && !finishing_;
  };
  cold_start_.emplace(
      process_, space_, sampler_,
      ColdStart::Link{channel_, listen, [this](bool busy) { SetBusy(busy); }, options_.is_idle},
      cold);
  const std::optional<protocol::Problem> problem = cold_start_->Run();
  giving_up_ = problem.has_value();
  if (problem && channel_.open() && !stopped_) sinks_.warning(Explain(*problem));
  last_message_at_ = Clock::now();
}

void AgentLink::Take(protocol::Armed& armed) {
  attempt_to_clear_ = armed.attempt;
  clear_threads_.clear();
}

void AgentLink::Take(protocol::Busy& busy) { SetBusy(busy.busy); }

void AgentLink::Take(protocol::Problem& problem) { sinks_.warning(Explain(problem)); }

void AgentLink::Take(protocol::Device& device) {
  constexpr std::size_t kMostDevices = 64;
  if (uuids_.size() < kMostDevices) uuids_[device.device] = device.uuid;
  cubins_.Add(std::move(device));
}

void AgentLink::Take(protocol::Unrecorded& unrecorded) {
  if (!next_loads_) next_loads_ = Clock::now();
  cubins_.Add(unrecorded);
}

void AgentLink::ForwardLoads() {
  if (!next_loads_ || (Clock::now() < *next_loads_ && !stopped_)) return;
  next_loads_ = Clock::now() + 200ms;
  for (const auto& [device, uuid] : uuids_) {
    if (!loads_.contains(device)) loads_[device] = NvmlGpu::Find(uuid);
    if (!loads_[device]) continue;
    for (protocol::Load period : loads_[device]->TakeLoads()) {
      period.device = device;
      cubins_.Add(period);
    }
  }
}

void AgentLink::Take(protocol::Range& range) {
  if (options_.range == nullptr) return;
  if (std::exchange(in_range_, range.begins) != range.begins) options_.range->Switch(range.begins);
  channel_.Send(protocol::RangeSeen{range.number});
  sinks_.message(range);
}

void AgentLink::Take(protocol::PythonFrames& frames) {
  constexpr std::size_t kMostWaiting = 256;
  if (!python_.interpreter) return;
  std::vector<python::RawFrame> raw(
      std::min(frames.frames.size() / sizeof(python::RawFrame), python::kMostFrames));
  ByteReader reader(AsBytes(frames.frames));
  for (python::RawFrame& frame : raw) frame = reader.Take<python::RawFrame>();
  if (python_frames_.size() > kMostWaiting) python_frames_.clear();
  if (auto named = python_.interpreter->Resolve(process_.pid(), raw))
    python_frames_[frames.call] = std::move(*named);
}

void AgentLink::Take(protocol::Launch& launch) {
  LaunchSample sample{launch.call, FromMonotonicNs(launch.time_ns), container_.OuterId(launch.tid),
                      launch.probability};
  StackCopy copy = CopyOf(launch);
  if (auto frames = python_frames_.extract(launch.call)) {
    copy.python = PythonCopy{python_.code.module, std::move(frames.mapped())};
  }
  if (!launch.stack.empty()) sample.stack = unwinder_.Unwind(copy);
  DropCallback(sample.stack);
  sinks_.launch(std::move(sample));
}

void AgentLink::Take(protocol::Timeline& timeline) {
  // The correlator would keep a span that ends in the future until that time.
  const auto unreal = [limit = MonotonicNs(Clock::now() + 1s)](const auto& span) {
    return span.end_ns > limit;
  };
  std::erase_if(timeline.spans, unreal);
  std::erase_if(timeline.slow_calls, unreal);
  std::erase_if(timeline.nvtx, unreal);
  for (protocol::SlowCall& call : timeline.slow_calls) call.tid = container_.OuterId(call.tid);
  for (protocol::NvtxSpan& range : timeline.nvtx) range.tid = container_.OuterId(range.tid);
  sinks_.message(std::move(timeline));
}

void AgentLink::SetBusy(bool busy) {
  if (std::exchange(busy_, busy) != busy) busy ? sampler_.Pause() : sampler_.Resume();
  phase_ = busy ? Phase::kBusy : (tracing_ ? Phase::kTracing : Phase::kWatching);
}

// A thread that has once been seen outside the driver can only get back in through the gate.
void AgentLink::ProveClear() {
  const auto threads = sampler_.TakeSnapshot(100ms);
  if (!threads) return;
  bool all_clear = true;
  bool seen_any = false;
  for (const ThreadSample& sample : *threads) {
    if (&sample.thread.target->process != &process_) continue;
    seen_any = true;
    if (IsClearOfDriver(*sample.stack) || IsProfilerThread(sample.thread.name, *sample.stack)) {
      clear_threads_.insert(sample.thread.serial);
    }
    all_clear &= clear_threads_.contains(sample.thread.serial);
  }
  if (all_clear && seen_any)
    channel_.Send(protocol::Clear{*std::exchange(attempt_to_clear_, std::nullopt)});
}

}  // namespace stackpoll
