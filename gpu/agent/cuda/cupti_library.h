#pragma once

#include <cuda.h>
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_target.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "gpu/protocol/protocol.h"

namespace stackpoll::agent {

// An error to report to the profiler. It never propagates out of the agent.
class Failure : public std::runtime_error {
 public:
  Failure(protocol::ErrorCode code, const std::string& detail)
      : std::runtime_error(detail), code_(code) {}
  protocol::Problem problem() const { return {code_, what()}; }

 private:
  protocol::ErrorCode code_;
};

#define STACKPOLL_CUPTI_FUNCTIONS(X)          \
  X(cuptiActivityDisable)                     \
  X(cuptiActivityEnable)                      \
  X(cuptiActivityEnableAndDump)               \
  X(cuptiActivityFlushAll)                    \
  X(cuptiActivityGetNextRecord)               \
  X(cuptiActivityGetNumDroppedRecords)        \
  X(cuptiActivityRegisterCallbacks)           \
  X(cuptiActivityRegisterTimestampCallback)   \
  X(cuptiEnableCallback)                      \
  X(cuptiEnableDomain)                        \
  X(cuptiGetCubinCrc)                         \
  X(cuptiGetDeviceId)                         \
  X(cuptiGetResultString)                     \
  X(cuptiGetThreadIdType)                     \
  X(cuptiGetVersion)                          \
  X(cuptiPCSamplingDisable)                   \
  X(cuptiPCSamplingEnable)                    \
  X(cuptiPCSamplingGetData)                   \
  X(cuptiPCSamplingGetNumStallReasons)        \
  X(cuptiPCSamplingGetStallReasons)           \
  X(cuptiPCSamplingSetConfigurationAttribute) \
  X(cuptiPCSamplingStart)                     \
  X(cuptiPCSamplingStop)                      \
  X(cuptiProfilerGetCounterAvailability)      \
  X(cuptiProfilerInitialize)                  \
  X(cuptiSubscribe)                           \
  X(cuptiUnsubscribe)

// CUPTI, found at run time: the agent links no CUDA library, so it cannot bring a second copy of
// one into the target by accident.
struct Cupti {
  // The target's own, or else the first of `paths`, that suits the driver. It is never unloaded.
  // Throws Failure.
  static Cupti Load(const std::vector<std::string>& paths);

  // Throws Failure unless `result` is a success.
  void Check(CUptiResult result, protocol::ErrorCode code, const char* action) const;
  std::string Describe(CUptiResult result) const;

  // The CRC by which PC samples refer to a cubin; 0 on failure.
  std::uint64_t CrcOf(std::string_view cubin) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define STACKPOLL_DECLARE(name) decltype(&::name) name = nullptr;
  // NOLINTNEXTLINE(readability-identifier-naming): they keep CUPTI's names.
  STACKPOLL_CUPTI_FUNCTIONS(STACKPOLL_DECLARE)
#undef STACKPOLL_DECLARE
};

}  // namespace stackpoll::agent
