#include "gpu/session/gpu_setup.h"

#include <fmt/format.h>

#include <filesystem>

#include "gpu/protocol/error_codes.h"
#include "gpu/session/attach.h"
#include "gpu/session/scoped_pause.h"
#include "runtimes/cuda.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;
using device::Detail;

// The counters start in half a second, and then need about as long to tell.
constexpr Duration kOutlookLimit = 3s;
constexpr Duration kSilentHost = 500ms;

bool SharesOurNetwork(const TargetPtr& target) {
  std::error_code gone;
  return std::filesystem::equivalent(fmt::format("/proc/{}/ns/net", target->process.pid()),
                                     "/proc/self/ns/net", gone);
}

std::optional<Duration> LengthOf(const Plan& plan) {
  if (plan.duration || !plan.samples) return plan.duration;
  return FromSeconds(static_cast<double>(*plan.samples) / plan.MeanRate());
}

}  // namespace

GpuSetup::GpuSetup(GpuPlan plan, const Plan& sampling, Job& job, Sampler& sampler, GpuSink sink,
                   std::function<bool()> cancelled)
    : plan_(std::move(plan)),
      sampling_(sampling),
      job_(job),
      sampler_(sampler),
      sink_(std::move(sink)),
      cancelled_(std::move(cancelled)),
      agents_(plan_, job,
              {plan_, sampler, sink_, nullptr, cancelled_,
               std::bind_front(&DeviceMonitor::HasBeenIdle, &devices_)}) {
  if (plan_.has_budget() && !plan_.agent.empty())
    stages_.emplace(LengthOf(sampling), plan_.launching);
}

void GpuSetup::Connect() {
  if (plan_.mode == GpuMode::kOff) return;
  const bool outside_first = plan_.agent.empty() || (stages_ && !plan_.launching);
  if (outside_first) devices_.SetDetail(Detail::kCard);
  if (plan_.mode == GpuMode::kKernels) devices_.SetDetail(Detail::kKernels);
  if (!plan_.launching) {
    for (const TargetPtr& target : job_.Targets()) target->space.Refresh();
    WatchTargets();
  }
  if (!outside_first) return agents_.Connect();
  AwaitOutlook(stages_.has_value());
  if (stages_) AdvanceStages({}, {});
}

void GpuSetup::WatchTargets() {
  std::vector<TargetPtr> targets = job_.Targets();
  met_cuda_ |= std::ranges::any_of(targets, UsesCuda);
  // Without the driver's libraries a process can have no context, and NVML need not start.
  std::erase_if(targets, [this](const TargetPtr& target) {
    return plan_.mode != GpuMode::kDevice && !target->space.current()->FindModule(IsGpuDriver);
  });
  devices_.Watch(targets);
  met_gpu_ |= devices_.outlook().has_gpu;
}

void GpuSetup::AwaitOutlook(bool with_workload) {
  for (const Time limit = Clock::now() + kOutlookLimit; Clock::now() < limit;) {
    const DeviceMonitor::Outlook outlook = devices_.outlook();
    const bool telling = with_workload && outlook.can_tell && !outlook.has_told;
    if (!(outlook.starting || telling) || cancelled_()) return;
    std::this_thread::sleep_for(5ms);
  }
}

void GpuSetup::Advance(const SamplingProgress& progress, const HostLaunches& host) {
  if (plan_.mode == GpuMode::kOff) return;
  WatchTargets();
  if (stages_ && stages_->stage() != Stages::Stage::kOver) withdrawn_at_ = progress.elapsed;
  if (stages_) AdvanceStages(progress.elapsed - progress.paused, host);
  if (!stages_ || (stages_->stage() == Stages::Stage::kLines && MakeWayForAgents()))
    agents_.LoadIntoNewcomers();
}

// An agent with a network of its own cannot see our lock, and so cannot ask for it.
bool GpuSetup::MakeWayForAgents() {
  const auto can_ask = [](const TargetPtr& target) {
    return SharesOurNetwork(target) || !target->process.LiveThread();
  };
  return std::ranges::all_of(job_.Targets(), can_ask) || devices_.GiveUpCounters();
}

// Without counters, the time that the host spends in launches tells how many they are.
std::optional<Workload> GpuSetup::FindWorkload(const DeviceMonitor::Outlook& outlook,
                                               const HostLaunches& host) const {
  if (outlook.can_tell && !outlook.starting)
    return outlook.has_told ? outlook.workload : std::nullopt;
  const std::uint64_t enough =
      std::clamp<std::uint64_t>(sampling_.samples.value_or(1000) / 5, 40, 200);
  if (host.instants < static_cast<std::int64_t>(enough)) return std::nullopt;
  const double launching = static_cast<double>(host.launching) / static_cast<double>(host.instants);
  return Workload{launching / kSecondsPerLaunch, 1 - outlook.load.value_or(0.5)};
}

void GpuSetup::AdvanceStages(Duration sampled, const HostLaunches& host) {
  using Stage = Stages::Stage;
  const DeviceMonitor::Outlook outlook = devices_.outlook();
  const bool may_work_unseen = !outlook.can_tell && outlook.load != 0;
  met_work_ |= outlook.has_worked || host.instants > 0 || may_work_unseen;
  std::optional<Workload> workload = met_cuda_ ? FindWorkload(outlook, host) : std::nullopt;
  // A host that is never seen in a CUDA call launches little.
  if (met_cuda_ && may_work_unseen && host.instants == 0 && sampled >= kSilentHost)
    workload.emplace();
  const Stage before = stages_->stage();
  const Stage stage = stages_->Advance(
      sampled, {workload, outlook.has_counters, agents_.EstimateCost(), Clock::now() - began_});
  if (stage == before) return NoteDisturbance();
  if (stage == Stage::kOver) {
    agents_.Withdraw();
    devices_.SetDetail(Detail::kCard);
    NoteDisturbance();
  } else if (before == Stage::kOutside && MakeWayForAgents()) {
    const ScopedPause pause(sampler_);
    agents_.Connect(std::ranges::any_of(
        job_.Targets(), [](const TargetPtr& target) { return HasCudaContext(target->process); }));
    NoteDisturbance();
  }
  if (stage != Stage::kCounters) return;
  devices_.SetDetail(Detail::kKernels);
  agents_.EndSampling();
}

void GpuSetup::NoteDisturbance() {
  const bool disturbing = stages_->disturbs() && stages_->stage() != Stages::Stage::kOver &&
                          (disturbing_ || agents_.IsAnyTracing());
  if (std::exchange(disturbing_, disturbing) != disturbing)
    sink_.disturbance({Clock::now(), disturbing});
}

std::optional<Warning> GpuSetup::ExplainWithheld() const {
  if (!stages_) return std::nullopt;
  const auto withheld = [](const std::string& text) {
    return Warning{"gpu-agent-withheld", text + "; --gpu lines gets them"};
  };
  if (stages_->over_budget() && withdrawn_at_ == Duration{}) {
    return withheld(
        "kernel names, times and lines are left out, since tracing them had slowed the job by "
        "over 2% before sampling began");
  }
  if (stages_->over_budget()) {
    return withheld(
        fmt::format("kernels are known only until {0:.2f} s (see `report --to {0:.2f}s`), since "
                    "tracing them on would have slowed the job by over 2%",
                    Seconds(withdrawn_at_)));
  }
  if (const std::optional<Workload>& workload = stages_->too_costly()) {
    return withheld(
        fmt::format("kernel names, times and lines are left out, since tracing about {:.0f},000 "
                    "launches a second would slow the job, and a little for good",
                    workload->launches_per_s / 1000));
  }
  if (stages_->stage() != Stages::Stage::kOutside || !met_cuda_ || !met_work_) return std::nullopt;
  return withheld(
      "kernel names, times and lines are left out, since sampling ended before their stage");
}

void GpuSetup::Finish() {
  if (plan_.mode == GpuMode::kOff) return;
  met_cuda_ |= std::ranges::any_of(job_.roots(), UsesCuda);
  met_gpu_ |= devices_.outlook().has_gpu;
  const std::optional<Warning> withheld = ExplainWithheld();
  if (withheld) sink_.warning(*withheld);
  devices_.Finish();
  agents_.Finish(met_cuda_ && !withheld && plan_.mode != GpuMode::kDevice);
  if (plan_.mode != GpuMode::kDevice || met_gpu_) return;
  sink_.warning({kGpuUnavailable,
                 "no GPU data: NVML is missing, or shows no GPU that the process uses; sample "
                 "while nvidia-smi lists it"});
}

}  // namespace stackpoll
