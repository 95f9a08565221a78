// The messages between the profiler and its agent; docs/gpu.md shows the order that they come in.
// Times are CLOCK_MONOTONIC nanoseconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

namespace stackpoll::protocol {

// An agent stays in its process for good, so it may meet a later release of the profiler.
inline constexpr std::uint32_t kVersion = 1;

// The profiler sets this in a launched command, to that command's pid.
inline constexpr const char* kLaunchedVariable = "STACKPOLL_LAUNCHED_PID";

// The agent exports this, to start another session in a process that has it loaded.
inline constexpr const char* kAttachSymbol = "stackpoll_attach";

inline constexpr const char* kAgentThreadName = "stackpoll-agent";

// Lists a struct's members in their order on the wire.
#define STACKPOLL_FIELDS(...)                     \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

enum class Level : std::uint32_t { kKernels, kLines };

// From the agent, first in every version of the protocol.
struct Hello {
  std::uint32_t version = kVersion;
  STACKPOLL_FIELDS(version)
};

// From the profiler.

struct Start {
  Level level = Level::kLines;
  std::vector<std::string> cupti_paths;  // To try in turn.
  bool may_have_endless_kernel = false;
  STACKPOLL_FIELDS(level, cupti_paths, may_have_endless_kernel)
};

// The answer to Armed: no call that the agent has not counted is in flight.
struct Clear {
  std::uint32_t attempt = 0;
  STACKPOLL_FIELDS(attempt)
};

struct Stop {
  STACKPOLL_FIELDS()
};

// From the agent, about itself.

// It counts driver calls from now on, but cannot see those that had begun already.
struct Armed {
  std::uint32_t attempt = 0;
  STACKPOLL_FIELDS(attempt)
};

// While it is busy, the target is held or slowed by CUPTI's start-up, and must not be sampled.
// A session begins busy.
struct Busy {
  bool busy = false;
  STACKPOLL_FIELDS(busy)
};

enum class Trouble : std::uint32_t {
  kNoCupti,
  kSubscriberTaken,
  kTracingFailed,
  kCountersDenied,
  kSamplingFailed,
  kGateTimedOut,
  kRecordsDropped,
  kSamplesLost,
  kKernelNeverEnded,
};

struct Problem {
  Trouble trouble{};
  std::string detail;
  STACKPOLL_FIELDS(trouble, detail)
};

// The last message. If `lingering`, CUPTI is still on, and the agent keeps trying to turn it off.
struct Stopped {
  std::int64_t time_ns = 0;
  bool work_unfinished = false;  // Whether a kernel or copy had been queued but had not ended.
  bool lingering = false;
  STACKPOLL_FIELDS(time_ns, work_unfinished, lingering)
};

// From the agent, about the GPU.

// Sent when work on a device starts to be traced, and again if its level changes.
struct Device {
  std::uint32_t device = 0;
  std::string name;
  std::string uuid;
  Level level = Level::kKernels;
  bool from_the_start = false;  // Whether the process had never used the device before.
  STACKPOLL_FIELDS(device, name, uuid, level, from_the_start)
};

// Defines the next number in a table of strings, from 0.
struct Name {
  std::string text;
  STACKPOLL_FIELDS(text)
};

struct Span {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t device = 0;
  std::uint32_t name = 0;
  bool is_kernel = false;
  STACKPOLL_FIELDS(begin_ns, end_ns, device, name, is_kernel)
};

// A launch or copy call that took far longer than queueing work does.
struct SlowCall {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::int32_t tid = 0;
  STACKPOLL_FIELDS(begin_ns, end_ns, tid)
};

// Spans come late, and in no particular order.
struct Timeline {
  std::vector<Span> spans;
  std::vector<SlowCall> slow_calls;
  STACKPOLL_FIELDS(spans, slow_calls)
};

// Comes before the first batch that has samples in it.
struct CubinImage {
  std::uint64_t crc = 0;
  std::string bytes;
  STACKPOLL_FIELDS(crc, bytes)
};

struct PcCount {
  std::uint64_t crc = 0;
  std::uint64_t offset = 0;
  std::uint32_t function = 0;
  std::uint32_t stall = 0;
  std::uint32_t count = 0;
  STACKPOLL_FIELDS(crc, offset, function, stall, count)
};

struct PcBatch {
  std::uint32_t device = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t total = 0;
  std::uint64_t dropped = 0;
  std::uint64_t non_user = 0;
  std::vector<PcCount> counts;
  STACKPOLL_FIELDS(device, begin_ns, end_ns, total, dropped, non_user, counts)
};

#undef STACKPOLL_FIELDS

// A message's type on the wire is its position here, so new ones go at the end.
using Message = std::variant<Hello, Start, Clear, Stop, Armed, Busy, Problem, Stopped, Device, Name,
                             Timeline, CubinImage, PcBatch>;

// Appends a message: its size and type as 32-bit words, then its fields.
void Encode(const Message& message, std::string& out);

// Cuts a stream of untrusted bytes into messages.
class Decoder {
 public:
  void Feed(std::string_view bytes);

  // Nothing if more bytes are needed, or if the stream is broken().
  std::optional<Message> Next();
  bool broken() const { return broken_; }

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
  bool broken_ = false;
};

inline constexpr std::size_t kMaxMessageBytes = 128 << 20;

}  // namespace stackpoll::protocol
