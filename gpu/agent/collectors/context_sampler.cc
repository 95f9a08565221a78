#include "gpu/agent/collectors/context_sampler.h"

#include <array>
#include <vector>

#include "gpu/agent/cuda/driver.h"

namespace stackpoll::agent {
namespace {

using protocol::ErrorCode;

constexpr std::size_t kPcsPerRead = 4096;
// The default is 512 MB of the target's GPU memory.
constexpr std::size_t kHardwareBufferBytes = 32 << 20;
// One sample from each SM every 2^N cycles: about 3800 a second. CUPTI's default overflowed that
// buffer on an H200. It holds up launches while it decodes, which doubled PyTorch's slowdown at 16.
constexpr std::uint32_t kSamplingPeriodLog2 = 19;
// How often CUPTI empties that buffer. It bounds how far a batch lags behind its time stamps.
constexpr std::uint32_t kDecodeIntervalMs = 20;

}  // namespace

// Memory for CUPTI to deliver samples into.
class SampleBuffer {
 public:
  explicit SampleBuffer(std::size_t reasons) : pcs_(kPcsPerRead), stalls_(kPcsPerRead * reasons) {
    for (std::size_t i = 0; i < pcs_.size(); ++i) {
      pcs_[i].size = sizeof(CUpti_PCSamplingPCData);
      pcs_[i].stallReason = &stalls_[i * reasons];
    }
    Clear();
  }

  void Clear() {
    data_ = {.size = sizeof data_, .collectNumPcs = pcs_.size(), .pPcData = pcs_.data()};
  }
  CUpti_PCSamplingData& data() { return data_; }

 private:
  std::vector<CUpti_PCSamplingPCData> pcs_;
  std::vector<CUpti_PCSamplingStallReason> stalls_;
  CUpti_PCSamplingData data_{};
};

ContextSampler::ContextSampler(const Cupti& cupti, Mailbox& mailbox, CUcontext context,
                               std::uint32_t device)
    : cupti_(cupti),
      mailbox_(mailbox),
      context_(context),
      device_(device),
      claim_(cupti, context, DescribeDevice(device).uuid) {
  CUpti_PCSamplingEnableParams enable{.size = CUpti_PCSamplingEnableParamsSize, .ctx = context};
  Check(cupti_.cuptiPCSamplingEnable(&enable), "cuptiPCSamplingEnable");
  try {
    ReadStallReasons();
    Configure();
    // Left to itself, CUPTI takes the counters only at the next launch, whenever that comes.
    CUpti_PCSamplingStartParams start{.size = CUpti_PCSamplingStartParamsSize, .ctx = context};
    Check(cupti_.cuptiPCSamplingStart(&start), "cuptiPCSamplingStart");
  } catch (const std::exception&) {
    Disable();
    throw;
  }
  batch_begin_ = Clock::now();
}

// An exception can have skipped Finish(), and CUPTI must still let go of the buffers.
ContextSampler::~ContextSampler() {
  if (!disabled_) Disable();
}

protocol::PcBatch ContextSampler::Read() {
  protocol::PcBatch batch = NewBatch();
  CUpti_PCSamplingGetDataParams request{.size = CUpti_PCSamplingGetDataParamsSize,
                                        .ctx = context_,
                                        .pcSamplingData = &reading_->data()};
  do {
    reading_->Clear();
    const CUptiResult result = cupti_.cuptiPCSamplingGetData(&request);
    if (result != CUPTI_SUCCESS) {
      ReportLoss(result);
      break;
    }
    Append(reading_->data(), batch);
  } while (reading_->data().remainingNumPcs > 0 && reading_->data().totalNumPcs > 0);
  return batch;
}

// Disabling moves what was still on its way into the configured buffer.
protocol::PcBatch ContextSampler::Finish() {
  CUpti_PCSamplingStopParams stop{.size = CUpti_PCSamplingStopParamsSize, .ctx = context_};
  cupti_.cuptiPCSamplingStop(&stop);
  protocol::PcBatch batch = Read();
  if (const CUptiResult result = Disable(); result != CUPTI_SUCCESS) {
    mailbox_.Post(protocol::Problem{ErrorCode::kSamplingStuck, cupti_.Describe(result)});
  } else {
    Append(configured_->data(), batch);
  }
  return batch;
}

void ContextSampler::Check(CUptiResult result, const char* action) const {
  cupti_.Check(result, ErrorCode::kSamplingFailed, action);
}

CUptiResult ContextSampler::Disable() {
  disabled_ = true;
  CUpti_PCSamplingDisableParams request{.size = CUpti_PCSamplingDisableParamsSize, .ctx = context_};
  const CUptiResult result = cupti_.cuptiPCSamplingDisable(&request);
  // While sampling is on, CUPTI may write into the configured buffer, which must then stay.
  if (result != CUPTI_SUCCESS) std::ignore = configured_.release();
  return result;
}

// Each sample has exactly one "issue_stalled" reason. The "not_issued" twins count some again.
void ContextSampler::ReadStallReasons() {
  std::size_t count = 0;
  CUpti_PCSamplingGetNumStallReasonsParams how_many{
      .size = CUpti_PCSamplingGetNumStallReasonsParamsSize,
      .ctx = context_,
      .numStallReasons = &count};
  Check(cupti_.cuptiPCSamplingGetNumStallReasons(&how_many), "cuptiPCSamplingGetNumStallReasons");

  std::vector<std::uint32_t> indexes(count);
  std::vector<std::array<char, CUPTI_STALL_REASON_STRING_SIZE>> names(count);
  std::vector<char*> name_pointers(count);
  for (std::size_t i = 0; i < count; ++i) name_pointers[i] = names[i].data();
  CUpti_PCSamplingGetStallReasonsParams which{.size = CUpti_PCSamplingGetStallReasonsParamsSize,
                                              .ctx = context_,
                                              .numStallReasons = count,
                                              .stallReasonIndex = indexes.data(),
                                              .stallReasons = name_pointers.data()};
  Check(cupti_.cuptiPCSamplingGetStallReasons(&which), "cuptiPCSamplingGetStallReasons");

  constexpr std::string_view kMarker = "issue_stalled_";
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view name = name_pointers[i];
    const std::size_t marker = name.find(kMarker);
    if (marker == std::string_view::npos) continue;
    stall_names_[indexes[i]] = mailbox_.Intern(name.substr(marker + kMarker.size()));
  }
  if (stall_names_.empty()) throw Failure(ErrorCode::kSamplingFailed, "no stall reasons on offer");
  configured_ = std::make_unique<SampleBuffer>(count);
  reading_ = std::make_unique<SampleBuffer>(count);
}

void ContextSampler::Configure() {
  std::vector<std::uint32_t> reasons;
  reasons.reserve(stall_names_.size());
  for (const auto& [index, name] : stall_names_) reasons.push_back(index);
  std::vector<CUpti_PCSamplingConfigurationInfo> settings;
  const auto set = [&](CUpti_PCSamplingConfigurationAttributeType type) -> auto& {
    return settings.emplace_back(CUpti_PCSamplingConfigurationInfo{.attributeType = type})
        .attributeData;
  };
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE).collectionModeData = {
      CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD).samplingPeriodData = {
      kSamplingPeriodLog2};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON).stallReasonData = {reasons.size(),
                                                                                 reasons.data()};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER).samplingDataBufferData = {
      &configured_->data()};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE).hardwareBufferSizeData = {
      kHardwareBufferBytes};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN)
      .workerThreadPeriodicSleepSpanData = {kDecodeIntervalMs};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL)
      .enableStartStopControlData = {1};
  CUpti_PCSamplingConfigurationInfoParams request{
      .size = CUpti_PCSamplingConfigurationInfoParamsSize,
      .ctx = context_,
      .numAttributes = settings.size(),
      .pPCSamplingConfigurationInfo = settings.data()};
  Check(cupti_.cuptiPCSamplingSetConfigurationAttribute(&request),
        "cuptiPCSamplingSetConfigurationAttribute");
}

protocol::PcBatch ContextSampler::NewBatch() {
  const Time now = Clock::now();
  return {.device = device_,
          .begin_ns = MonotonicNs(std::exchange(batch_begin_, now)),
          .end_ns = MonotonicNs(now)};
}

void ContextSampler::Append(const CUpti_PCSamplingData& data, protocol::PcBatch& batch) {
  if (data.hardwareBufferFull != 0) ReportLoss(CUPTI_ERROR_OUT_OF_MEMORY);
  batch.total += data.totalSamples;
  batch.dropped += data.droppedSamples;
  batch.non_user += data.nonUsrKernelsTotalSamples;
  for (std::size_t i = 0; i < std::min(data.totalNumPcs, kPcsPerRead); ++i) {
    const CUpti_PCSamplingPCData& pc = data.pPcData[i];
    // The name is not ours to free: CUPTI shares it between records, and with the tracer.
    const std::uint32_t function =
        mailbox_.Intern(pc.functionName != nullptr ? pc.functionName : "");
    for (std::size_t j = 0; j < pc.stallReasonCount; ++j) {
      const CUpti_PCSamplingStallReason& stall = pc.stallReason[j];
      const auto name = stall_names_.find(stall.pcSamplingStallReasonIndex);
      if (name == stall_names_.end() || stall.samples == 0) continue;
      batch.counts.push_back({pc.cubinCrc, pc.pcOffset, function, name->second, stall.samples});
    }
  }
}

void ContextSampler::ReportLoss(CUptiResult result) {
  if (std::exchange(reported_loss_, true)) return;
  mailbox_.Post(protocol::Problem{ErrorCode::kSamplesLost, cupti_.Describe(result)});
}

}  // namespace stackpoll::agent
