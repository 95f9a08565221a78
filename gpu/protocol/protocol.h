// The messages between the profiler and its agent; docs/gpu.md shows the order that they come in.
// Times are CLOCK_MONOTONIC nanoseconds, and thread ids are those of the target's pid namespace.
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
inline constexpr std::uint32_t kVersion = 6;

// The profiler sets this in a launched command, to that command's pid.
inline constexpr const char* kLaunchedVariable = "STACKPOLL_LAUNCHED_PID";

// And this, if the command's descendants are sampled too.
inline constexpr const char* kChildrenVariable = "STACKPOLL_CHILDREN";

// The agent exports this, to start another session in a process that has it loaded.
inline constexpr const char* kAttachSymbol = "stackpoll_attach";

// Lists a struct's members in their order on the wire.
#define STACKPOLL_FIELDS(...)                     \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

enum class Level : std::uint32_t { kKernels, kLines };

// CUPTI_API_VERSION of CUDA 12.8, before which tracing and PC sampling exclude each other. From
// 13.0 on it is 10000 × major + 100 × minor.
inline constexpr std::uint32_t kFirstCuptiWithLines = 26;

// From the agent, first in every version of the protocol.
struct Hello {
  std::uint32_t version = kVersion;
  STACKPOLL_FIELDS(version)
};

// From the agent, second. Only one that may read the target's memory can answer it.
struct Challenge {
  std::uint64_t address = 0;  // Of a random 64-bit word.
  STACKPOLL_FIELDS(address)
};

// From the profiler.

struct Start {
  std::uint64_t answer = 0;
  Level level = Level::kLines;
  std::vector<std::string> cupti_paths;  // To try in turn.
  bool by_range = false;                 // Whether Range messages are wanted.
  std::string python;                    // The bytes of a python::Runtime, if the target has one.
  bool filtered = false;                 // Whether the target has a seccomp filter that we lack.
  STACKPOLL_FIELDS(answer, level, cupti_paths, by_range, python, filtered)
};

// After Cold: mark the work that is queued now, and answer with Marked or MarkRefused.
// Only while the threads are held, so that none begins a stream capture meanwhile.
struct Mark {
  std::uint32_t number = 0;
  STACKPOLL_FIELDS(number)
};

// After Cold: the GPU is idle.
struct Subscribe {
  STACKPOLL_FIELDS()
};

// The answer to Range: sampling has been resumed or paused.
struct RangeSeen {
  std::uint32_t number = 0;
  STACKPOLL_FIELDS(number)
};

// Asks for the number by which PC samples know this cubin.
struct Identify {
  std::string bytes;
  STACKPOLL_FIELDS(bytes)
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

// CUDA is in use and CUPTI has never been, so subscribing will wait for the GPU.
struct Cold {
  std::vector<std::string> gpus;  // The UUIDs of those that the process may be using.
  bool can_mark = false;
  STACKPOLL_FIELDS(gpus, can_mark)
};

// Sent when a mark has been placed, and again when the GPU has reached it.
struct Marked {
  std::uint32_t number = 0;
  bool reached = false;
  STACKPOLL_FIELDS(number, reached)
};

// A mark could ruin a stream capture, or miss a context.
struct MarkRefused {
  STACKPOLL_FIELDS()
};

// The answer to Identify; 0 if CUPTI gives none.
struct Identified {
  std::uint64_t crc = 0;
  STACKPOLL_FIELDS(crc)
};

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
};

struct Problem {
  ErrorCode code{};
  std::string detail;
  STACKPOLL_FIELDS(code, detail)
};

// The last message. If `lingering`, CUPTI is still on, and the agent keeps trying to turn it off.
struct Stopped {
  std::int64_t time_ns = 0;      // Of the stop, or the earliest at which such work may have begun.
  bool work_unfinished = false;  // Whether a kernel or copy had not ended, or has no times.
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
  std::uint32_t multiprocessors = 0;
  std::uint32_t architecture = 0;  // 90 for sm_90.
  STACKPOLL_FIELDS(device, name, uuid, level, from_the_start, multiprocessors, architecture)
};

// Defines the next number in a table of strings, from 0.
struct Name {
  std::string text;
  STACKPOLL_FIELDS(text)
};

// The host's side of a copy.
enum class Memory : std::uint8_t { kOther, kPinned, kPageable };

struct Span {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t device = 0;
  std::uint32_t name = 0;
  bool is_kernel = false;
  std::uint32_t call = 0;  // CUPTI's correlation id of the call that queued it.
  bool in_graph = false;
  std::uint32_t blocks = 0;
  Memory memory = Memory::kOther;
  STACKPOLL_FIELDS(begin_ns, end_ns, device, name, is_kernel, call, in_graph, blocks, memory)
};

struct Register {
  std::uint32_t number = 0;  // DWARF's.
  std::uint64_t value = 0;
  STACKPOLL_FIELDS(number, value)
};

// A call that queues work, picked at random. It comes before the spans of that work.
struct Launch {
  std::uint32_t call = 0;
  std::int64_t time_ns = 0;
  std::int32_t tid = 0;
  double probability = 1;  // That it had of being picked.
  std::vector<Register> registers;
  std::string stack;  // From the stack pointer on.
  STACKPOLL_FIELDS(call, time_ns, tid, probability, registers, stack)
};

// Comes before the Launch of the same call.
struct PythonFrames {
  std::uint32_t call = 0;
  std::string frames;  // The bytes of python::RawFrames.
  STACKPOLL_FIELDS(call, frames)
};

// A thread is in cuProfilerStart or cuProfilerStop, and waits for RangeSeen.
struct Range {
  std::uint32_t number = 0;
  std::int64_t time_ns = 0;
  bool begins = false;
  STACKPOLL_FIELDS(number, time_ns, begins)
};

// An NVTX range, or a piece of one that is still open.
struct NvtxSpan {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::int32_t tid = 0;
  std::uint32_t name = 0;
  STACKPOLL_FIELDS(begin_ns, end_ns, tid, name)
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
  std::vector<NvtxSpan> nvtx;
  STACKPOLL_FIELDS(spans, slow_calls, nvtx)
};

// All work that began before this has had its span. Later gaps between spans may yet be filled.
struct Settled {
  std::int64_t time_ns = 0;
  STACKPOLL_FIELDS(time_ns)
};

// From this time on, the GPU may run work that gets no span, such as a graph's loops.
struct Unrecorded {
  std::int64_t time_ns = 0;
  STACKPOLL_FIELDS(time_ns)
};

// The part of a period in which any process had a kernel on the device. The profiler adds these to
// the agent's messages, from NVML.
struct Load {
  std::uint32_t device = 0;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t percent = 0;
  STACKPOLL_FIELDS(device, begin_ns, end_ns, percent)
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
                             Timeline, CubinImage, PcBatch, Challenge, Cold, Mark, Marked,
                             Subscribe, Launch, Range, RangeSeen, Identify, Identified,
                             PythonFrames, Settled, MarkRefused, Unrecorded, Load>;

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
