#include "cli/gpu_setup.h"

#include <cstdlib>

#include "base/files.h"
#include "gpu/attach.h"
#include "gpu/cuda_calls.h"
#include "gpu/installation.h"
#include "gpu/troubles.h"

namespace stackpoll {
namespace {

constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";

bool UsesCuda(const AddressSpace& space) {
  return space.current()->FindModule(IsCudaDriver) != nullptr;
}

}  // namespace

GpuSetup::GpuSetup(GpuMode mode, bool launching) : mode_(mode), launching_(launching) {
  if (mode == GpuMode::kOff) return;
  try {
    const std::optional<std::string> other = Environment(kInjectionVariable);
    if (launching && other && !IsAgent(*other)) {
      throw Error("CUDA_INJECTION64_PATH names another tool", "unset it");
    }
    agent_ = FindAgent();
  } catch (const Error& error) {
    StepDown(error);
  }
}

void GpuSetup::StepDown(const Error& cause) {
  if (demanded()) throw Error(std::string{"no kernel times: "} + cause.what(), cause.remedy());
  obstacle_ = cause;
}

void GpuSetup::PrepareEnvironment() const {
  if (agent_.empty()) return;
  setenv(kInjectionVariable, agent_.c_str(), 1);
  setenv(protocol::kLaunchedVariable, std::to_string(getpid()).c_str(), 1);
}

void GpuSetup::Connect(const Process& process, AddressSpace& space, Sampler& sampler,
                       Recorder& recorder, const std::function<bool()>& cancelled) {
  if (agent_.empty()) return;
  AgentLink::Sinks sinks{
      .message =
          [this, &recorder](protocol::Message message) {
            Note(message);
            recorder.Add(std::move(message));
          },
      .warning = [this, &recorder](Warning warning) { Warn(std::move(warning), recorder); }};
  const auto level =
      mode_ == GpuMode::kKernels ? protocol::Level::kKernels : protocol::Level::kLines;
  try {
    if (!launching_ && space.Refresh()->FindModule(IsCudaDriver) == nullptr) {
      throw Error("the process had not loaded the CUDA driver at the attach",
                  "attach once it uses the GPU, or launch it with `stackpoll record -- COMMAND`");
    }
    link_.emplace(process, space, sampler, level, !launching_, std::move(sinks));
    if (!launching_) AttachAgent(process, space, *link_, agent_, demanded(), cancelled);
  } catch (const Error& error) {
    link_.reset();
    StepDown(error);
  }
  if (const std::optional<Error> error = failure()) throw Error(*error);
}

void GpuSetup::Note(const protocol::Message& message) {
  if (const auto* device = std::get_if<protocol::Device>(&message)) {
    traced_ = true;
    expects_samples_ |= device->level == protocol::Level::kLines;
  } else if (const auto* batch = std::get_if<protocol::PcBatch>(&message)) {
    has_samples_ |= !batch->counts.empty();
  } else if (const auto* timeline = std::get_if<protocol::Timeline>(&message)) {
    for (const protocol::Span& span : timeline->spans) {
      if (span.is_kernel)
        kernel_seconds_ +=
            (static_cast<double>(span.end_ns) - static_cast<double>(span.begin_ns)) / 1e9;
    }
  }
}

void GpuSetup::Warn(Warning warning, Recorder& recorder) {
  const bool nothing = warning.code == kGpuUnavailable;
  {
    const std::lock_guard lock(mutex_);
    explained_ |= nothing;
    const bool fails = (nothing && demanded()) ||
                       (warning.code == kGpuLinesUnavailable && mode_ == GpuMode::kLines);
    if (fails && !failure_) failure_.emplace(warning.message);
  }
  recorder.Add(std::move(warning));
}

void GpuSetup::Finish(const AddressSpace& space, Recorder& recorder) {
  link_.reset();
  // CUPTI reports no error in this case.
  if (expects_samples_ && !has_samples_ && kernel_seconds_ > 0.1) {
    Warn(ExplainEmptySamples(), recorder);
  }
  if (mode_ == GpuMode::kOff || traced_ || explained_ || !(demanded() || UsesCuda(space))) return;
  const Error cause = obstacle_.value_or(
      Error("the process launched no kernel or copy while it was sampled",
            "sample while it uses the GPU; if a child process does that, attach to the child"));
  Warn({kGpuUnavailable, "no kernel times: " + cause.Sentence()}, recorder);
}

std::optional<Error> GpuSetup::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

}  // namespace stackpoll
