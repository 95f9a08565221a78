#include "gpu/session/gpu_session.h"

#include <fmt/format.h>

#include "gpu/protocol/error_codes.h"
#include "gpu/session/attach.h"
#include "gpu/session/stages.h"

namespace stackpoll {

GpuSession::GpuSession(const Setting& setting, TargetPtr target, bool alone)
    : setting_(setting),
      target_(std::move(target)),
      alone_(alone),
      container_(target_->process, target_->space) {
  const GpuPlan& plan = setting.plan;
  if (!plan.launching) CheckSeccomp(target_->process, plan.trust_seccomp);
  const std::string agent = plan.launching ? plan.agent : container_.Offer(plan.agent);
  const AgentLink::Options options{
      plan.mode == GpuMode::kKernels ? protocol::Level::kKernels : protocol::Level::kLines,
      setting.range, setting.is_idle};
  link_.emplace(target_->process, target_->space, setting.sampler, container_, options,
                MakeSinks());
  if (plan.launching) return;
  AttachAgent(target_->process, target_->space, setting.sampler, *link_, agent, setting.cancelled);
}

AgentLink::Sinks GpuSession::MakeSinks() {
  return {.names = *names_,
          .message =
              [this](protocol::Message message) {
                Note(message);
                setting_.sink.data({target_, names_, std::move(message)});
              },
          .launch =
              [this](LaunchSample launch) {
                setting_.sink.data({target_, names_, std::move(launch)});
              },
          .warning = [this](Warning warning) { Warn(std::move(warning)); }};
}

void GpuSession::Note(const protocol::Message& message) {
  const std::lock_guard lock(mutex_);
  if (const auto* device = std::get_if<protocol::Device>(&message)) {
    outcome_.traced = true;
    if (!traced_since_) traced_since_ = Clock::now();
    expects_samples_ |= device->level == protocol::Level::kLines;
  } else if (const auto* batch = std::get_if<protocol::PcBatch>(&message)) {
    has_samples_ |= !batch->counts.empty();
  } else if (const auto* timeline = std::get_if<protocol::Timeline>(&message)) {
    records_ += static_cast<double>(timeline->spans.size());
    for (const protocol::Span& span : timeline->spans) {
      if (!span.is_kernel) continue;
      kernel_seconds_ +=
          (static_cast<double>(span.end_ns) - static_cast<double>(span.begin_ns)) / 1e9;
    }
  }
  outcome_.had_range |= std::holds_alternative<protocol::Range>(message);
}

void GpuSession::Warn(Warning warning) {
  if (!alone_) warning.message = fmt::format("pid {}: {}", target_->process.pid(), warning.message);
  const bool nothing = warning.Is(kGpuUnavailable);
  {
    const std::lock_guard lock(mutex_);
    outcome_.explained |= nothing;
    const bool fails = (nothing && setting_.plan.demanded()) ||
                       (warning.Is(kGpuLinesUnavailable) && setting_.plan.mode == GpuMode::kLines);
    if (fails && !outcome_.failure) outcome_.failure.emplace(warning.message);
  }
  setting_.sink.warning(std::move(warning));
}

void GpuSession::Withdraw() {
  if (phase() == AgentLink::Phase::kEnded) return;
  setting_.sink.data({target_, names_, protocol::Withdrawn{MonotonicNs(Clock::now())}});
  link_->Stop();
}

Duration GpuSession::EstimateCost() const {
  const std::lock_guard lock(mutex_);
  if (!traced_since_) return {};
  const double seconds = std::max(Seconds(Clock::now() - *traced_since_), 1e-3);
  const double idle = std::clamp(1 - kernel_seconds_ / seconds, 0.0, 1.0);
  return FromSeconds(seconds * SlowdownOf({records_ / seconds, idle}));
}

void GpuSession::Finish() {
  link_->Finish();
  // CUPTI reports no error in this case. That much time should give each busy SM 30 samples.
  if (expects_samples_ && !has_samples_ && kernel_seconds_ > 0.008) Warn(ExplainEmptySamples());
}

GpuSession::Outcome GpuSession::outcome() const {
  const std::lock_guard lock(mutex_);
  Outcome outcome = outcome_;
  outcome.under_way =
      phase() != AgentLink::Phase::kListening && phase() != AgentLink::Phase::kEnded;
  return outcome;
}

}  // namespace stackpoll
