#include "gpu/agent/collectors/pc_sampler.h"

#include "gpu/agent/cuda/cupti_release.h"
#include "gpu/agent/cuda/driver.h"
#include "gpu/protocol/cupti_version.h"
#include "gpu/protocol/limits.h"

namespace stackpoll::agent {

using protocol::ErrorCode;

PcSampler::PcSampler(const Cupti& cupti, Mailbox& mailbox)
    : cupti_(cupti), mailbox_(mailbox), possible_(SamplesBesideTracing(cupti)) {}

void PcSampler::Start(CUcontext context, std::uint32_t device) {
  if (!possible_) {
    throw Failure(ErrorCode::kSamplingFailed,
                  std::string{"this CUPTI is older than "} + kFirstCudaWithLinesName);
  }
  if (const std::size_t free = FreeMemory(context).value_or(SIZE_MAX);
      free < protocol::kLeastFreeGpuBytes) {
    throw Failure(ErrorCode::kMemoryShort, std::to_string(free >> 20U) + " MB");
  }
  auto started = std::make_unique<ContextSampler>(cupti_, mailbox_, context, device);
  const std::lock_guard lock(mutex_);
  contexts_[context] = std::move(started);
  active_ = true;
  destructive_calls_ = 0;
  const std::lock_guard modules_lock(modules_mutex_);
  wants_modules_ = true;
  new_contexts_.erase(context);
}

void PcSampler::StopAll() {
  const std::lock_guard lock(mutex_);
  try {
    for (const auto& [handle, context] : std::exchange(contexts_, {})) Post(context->Finish());
  } catch (const std::bad_alloc&) {
    // The last samples are lost. The destructors have turned sampling off, and the stop goes on.
  }
  active_ = false;
  const std::lock_guard modules_lock(modules_mutex_);
  wants_modules_ = false;
  seen_modules_.clear();
  new_cubins_.clear();
  new_contexts_.clear();
}

void PcSampler::Collect() {
  const std::lock_guard lock(mutex_);
  if (destructive_calls_ > 0) return;
  for (const auto& [handle, context] : contexts_) Post(context->Read());
}

std::vector<CUcontext> PcSampler::contexts() const {
  const std::lock_guard lock(mutex_);
  std::vector<CUcontext> handles;
  handles.reserve(contexts_.size());
  for (const auto& [handle, context] : contexts_) handles.push_back(handle);
  return handles;
}

bool PcSampler::has_new_contexts() const {
  const std::lock_guard lock(modules_mutex_);
  return !new_contexts_.empty();
}

void PcSampler::BeginDestructiveCall() {
  const std::lock_guard lock(mutex_);
  ++destructive_calls_;
}

void PcSampler::EndDestructiveCall() {
  const std::lock_guard lock(mutex_);
  destructive_calls_ = std::max(destructive_calls_ - 1, 0);
}

void PcSampler::OnContextCreated(CUcontext context) {
  const std::lock_guard lock(modules_mutex_);
  if (wants_modules_) new_contexts_.insert(context);
}

void PcSampler::OnContextDestroyed(CUcontext context) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = contexts_.extract(context)) Post(entry.mapped()->Finish());
  active_ = !contexts_.empty();
  const std::lock_guard modules_lock(modules_mutex_);
  new_contexts_.erase(context);
}

void PcSampler::OnModule(const CUpti_ModuleResourceData& module) {
  const std::lock_guard lock(modules_mutex_);
  // This is called for every launch, and the image is valid only during the call.
  if (wants_modules_ && module.pCubin != nullptr && module.cubinSize < protocol::kMaxCubinBytes &&
      seen_modules_.insert(module.moduleId).second) {
    new_cubins_.emplace_back(module.pCubin, module.cubinSize);
  }
}

void PcSampler::Post(protocol::PcBatch batch) {
  std::unique_lock lock(modules_mutex_);
  std::vector<std::string> cubins = std::exchange(new_cubins_, {});
  lock.unlock();
  for (std::string& bytes : cubins) {
    const std::uint64_t crc = cupti_.CrcOf(bytes);
    if (crc != 0) mailbox_.Post(protocol::CubinImage{crc, std::move(bytes)});
  }
  mailbox_.Post(std::move(batch));
}

}  // namespace stackpoll::agent
