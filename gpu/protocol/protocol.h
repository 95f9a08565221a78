// The messages between the profiler and its agent; docs/design/gpu-agent.md shows the order that
// they come in.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/wire/stream.h"
#include "gpu/protocol/control_messages.h"
#include "gpu/protocol/data_messages.h"

namespace stackpoll::protocol {

// An agent cannot be unloaded, so it may meet another release of the profiler, which refuses it
// unless their versions are equal. Raise this for a change that the other side cannot safely skip,
// and for a new layout of python::Runtime or python::RawFrame, which are sent as bytes.
inline constexpr std::uint32_t kVersion = 11;

// The profiler sets this in a launched command, to that command's pid.
inline constexpr const char* kLaunchedVariable = "STACKPOLL_LAUNCHED_PID";

// And this, if the command's descendants are sampled too.
inline constexpr const char* kChildrenVariable = "STACKPOLL_CHILDREN";

// The agent exports this, to start another session in a process that has it loaded.
inline constexpr const char* kAttachSymbol = "stackpoll_attach";

// The agent's first message. It is no protocol buffer: every release sends it in this layout, so
// that any two can compare versions.
struct Hello {
  static constexpr std::uint32_t kType = 0;
  std::uint32_t version = kVersion;
};

using Message =
    std::variant<Hello, Challenge, Start, Mark, Subscribe, RangeSeen, Identify, Clear, Stop, Cold,
                 Marked, MarkRefused, Identified, Armed, Busy, Problem, Stopped, Device, Name,
                 Launch, PythonFrames, Range, Timeline, Settled, Unrecorded, Load, CubinImage,
                 PcBatch, EndSampling, Withdrawn, StartCupti, CuptiStarted>;

// Appends one message to `out`.
void Encode(const Message& message, std::string& out);

using Decoder = wire::Decoder<Message>;

}  // namespace stackpoll::protocol
