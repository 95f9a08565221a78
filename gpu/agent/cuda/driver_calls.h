#pragma once

#include "gpu/agent/cuda/cupti_library.h"
#include "gpu/agent/gate/open_captures.h"

namespace stackpoll::agent {

// Above the ids of any driver call, with room for a CUPTI that is newer than our headers.
inline constexpr CUpti_CallbackId kCallIdLimit = 2048;

enum class DriverCall : std::uint8_t {
  kUnknown,  // Not looked at yet.
  kOther,
  kLaunch,
  kCopy,
  kMayDestroyContext,
  kBeginCapture,
  kEndCapture,
  kProfilerStart,
  kProfilerStop,
};

DriverCall Classify(CUpti_CallbackId id, const CUpti_CallbackData& call);

bool IsGraphLaunch(CUpti_CallbackId id);

// A number that is the same for launches or copies that are likely to take equally long.
std::uint64_t KindOfWork(CUpti_CallbackId id, const CUpti_CallbackData& call);

// The capture that the call's stream is in. It asks the driver.
Capture CaptureOf(CUpti_CallbackId id, const CUpti_CallbackData& call);

}  // namespace stackpoll::agent
