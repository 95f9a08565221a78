#pragma once

#include <map>
#include <memory>

#include "base/clock.h"
#include "gpu/agent/collectors/mailbox.h"
#include "gpu/agent/cuda/counter_claim.h"
#include "gpu/agent/cuda/cupti_library.h"

namespace stackpoll::agent {

class SampleBuffer;

// CUPTI's PC sampling of one context, from its construction until Finish().
class ContextSampler {
 public:
  // Throws Failure.
  ContextSampler(const Cupti& cupti, Mailbox& mailbox, CUcontext context, std::uint32_t device);
  ContextSampler(const ContextSampler&) = delete;
  ContextSampler& operator=(const ContextSampler&) = delete;
  ~ContextSampler();

  // The samples since the last call.
  protocol::PcBatch Read();

  // Turns sampling off, and returns the last batch.
  protocol::PcBatch Finish();

 private:
  void Check(CUptiResult result, const char* action) const;
  CUptiResult Disable();
  void ReadStallReasons();
  void Configure();
  protocol::PcBatch NewBatch();
  void Append(const CUpti_PCSamplingData& data, protocol::PcBatch& batch);
  void ReportLoss(CUptiResult result);

  const Cupti& cupti_;
  Mailbox& mailbox_;
  CUcontext context_;
  std::uint32_t device_;
  CounterClaim claim_;
  std::map<std::uint32_t, std::uint32_t> stall_names_;  // From CUPTI's index to our number.
  std::unique_ptr<SampleBuffer> configured_;
  std::unique_ptr<SampleBuffer> reading_;
  Time batch_begin_;
  bool reported_loss_ = false;
  bool disabled_ = false;
};

}  // namespace stackpoll::agent
