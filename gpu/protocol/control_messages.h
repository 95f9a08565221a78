// The messages that start and stop a session.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/wire/fields.h"

namespace stackpoll::protocol {

enum class Level : std::uint32_t { kKernels, kLines };

// From the agent, second. It authenticates the profiler, which must be able to read the target's
// memory to answer.
struct Challenge {
  std::uint64_t address = 0;  // Of a random 64-bit word.
  STACKPOLL_MESSAGE(1, Field<1>(address))
};

// From the profiler.

struct Start {
  std::uint64_t answer = 0;  // The word that the Challenge points to.
  Level level = Level::kLines;
  std::vector<std::string> cupti_paths;  // To try in turn.
  bool by_range = false;                 // Whether Range messages are wanted.
  std::string python;                    // The bytes of a python::Runtime, if the target has one.
  bool filtered = false;                 // Whether the target has a seccomp filter that we lack.
  STACKPOLL_MESSAGE(2, Field<1>(answer), Field<2>(level), Field<3>(cupti_paths), Field<4>(by_range),
                    Field<5>(python), Field<6>(filtered))
};

// After Cold: record a CUDA event (a mark) behind the work that is queued now, and answer with
// Marked or MarkRefused. Only while the threads are held, so that none begins a stream capture
// meanwhile.
struct Mark {
  std::uint32_t number = 0;
  STACKPOLL_MESSAGE(3, Field<1>(number))
};

// After Cold: the threads are held, and the GPU is idle. The answer is CuptiStarted. If there was
// nothing to start, the agent goes on without waiting for Subscribe.
struct StartCupti {
  STACKPOLL_MESSAGE(30)
};

// After CuptiStarted: the threads are held, still or again. The answer is Armed.
struct Subscribe {
  STACKPOLL_MESSAGE(4)
};

// The answer to Range: sampling has been resumed or paused.
struct RangeSeen {
  std::uint32_t number = 0;
  STACKPOLL_MESSAGE(5, Field<1>(number))
};

// Asks for the CRC by which PC samples refer to this cubin.
struct Identify {
  std::string bytes;
  STACKPOLL_MESSAGE(6, Field<1>(bytes))
};

// The answer to Armed: every driver call now in flight is one that the agent has counted.
struct Clear {
  std::uint32_t attempt = 0;
  STACKPOLL_MESSAGE(7, Field<1>(attempt))
};

// Turn PC sampling off for good, which frees the GPU's counters, and go on tracing.
struct EndSampling {
  STACKPOLL_MESSAGE(28)
};

struct Stop {
  STACKPOLL_MESSAGE(8)
};

// From the agent, about itself.

// The target uses CUDA and CUPTI has not started yet, and its start will wait for the GPU.
struct Cold {
  std::vector<std::string> gpus;  // The UUIDs of those that the process may be using.
  bool can_mark = false;
  STACKPOLL_MESSAGE(9, Field<1>(gpus), Field<2>(can_mark))
};

// Sent when a mark has been placed, and again when the GPU has reached it.
struct Marked {
  std::uint32_t number = 0;
  bool reached = false;
  STACKPOLL_MESSAGE(10, Field<1>(number), Field<2>(reached))
};

// No mark was placed: it could invalidate a stream capture, or miss a context.
struct MarkRefused {
  STACKPOLL_MESSAGE(11)
};

struct CuptiStarted {
  STACKPOLL_MESSAGE(31)
};

// The answer to Identify; 0 if CUPTI gives none.
struct Identified {
  std::uint64_t crc = 0;
  STACKPOLL_MESSAGE(12, Field<1>(crc))
};

// The agent counts driver calls from now on, but cannot see those that had begun already.
struct Armed {
  std::uint32_t attempt = 0;
  STACKPOLL_MESSAGE(13, Field<1>(attempt))
};

// While the agent is busy, the target is held or slowed by CUPTI's start-up, and must not be
// sampled. A session begins busy.
struct Busy {
  bool busy = false;
  STACKPOLL_MESSAGE(14, Field<1>(busy))
};

// They are sent as numbers, so new ones go at the end.
enum class ErrorCode : std::uint32_t {
  kNoCupti,
  kSubscriberTaken,
  kTracingFailed,
  kCountersDenied,
  kSamplingFailed,
  kGateTimedOut,
  kRecordsDropped,
  kSamplesLost,
  kKernelNeverEnded,
  kRangesDropped,
  kMemoryShort,
  kEntriesMissing,
  kBuffersHeld,
  kLoadUnknown,
  kForked,
  kFirstLaunchLong,
  kCaptureOpen,
  kCaptureNeverEnded,
  kCapturesUnknown,
  kCuptiUsedBefore,
  kCuptiDeadlocks,
  kRecordsTaken,
  kDeviceGraphs,
  kSamplingStuck,
  kStartUnfinished,
};

struct Problem {
  ErrorCode code{};
  std::string detail;
  STACKPOLL_MESSAGE(15, Field<1>(code), Field<2>(detail))
};

// The last message. If `lingering`, CUPTI is still on, and the agent keeps trying to turn it off.
struct Stopped {
  std::int64_t time_ns = 0;      // Of the stop, or the earliest start of unfinished work.
  bool work_unfinished = false;  // Whether a kernel or copy had not ended, or has no times.
  bool lingering = false;
  STACKPOLL_MESSAGE(16, Field<1>(time_ns), Field<2>(work_unfinished), Field<3>(lingering))
};

}  // namespace stackpoll::protocol
