// The messages between stackpoll and its symbolizer helper, over a blocking stream socket.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/unique_fd.h"
#include "base/wire/fields.h"
#include "elf/debuginfod.h"
#include "symbolize/symbolizer.h"

namespace stackpoll::helper_protocol {

// The one argument that makes stackpoll the helper, which has the socket as its stdin.
inline constexpr std::string_view kHelperArgument = "--naming-helper";

// To the helper. Only Lookup is answered.

struct PathMove {
  std::string from;
  std::string to;
  STACKPOLL_FIELDS(Field<1>(from), Field<2>(to))
};

// The DebugSearch. It comes first, with the descriptor of the target's root folder.
struct Configure {
  std::vector<std::string> directories;
  std::vector<PathMove> moves;
  STACKPOLL_MESSAGE(1, Field<1>(directories), Field<2>(moves))
};

// Ask no debuginfod server from now on.
struct GoOffline {
  STACKPOLL_MESSAGE(2)
};

// Comes with the module's descriptor.
struct Open {
  std::uint64_t key = 0;
  std::string path;
  Symbolizer::Depth depth{};
  STACKPOLL_MESSAGE(3, Field<1>(key), Field<2>(path), Field<3>(depth))
};

struct Close {
  std::uint64_t key = 0;
  STACKPOLL_MESSAGE(4, Field<1>(key))
};

struct Lookup {
  std::uint64_t key = 0;
  ElfAddress address{};
  STACKPOLL_MESSAGE(5, Field<1>(key), Field<2>(address))
};

// From the helper: any number of Progress, then the Result.

struct Progress {
  Download download;
  STACKPOLL_MESSAGE(6, Field<1>(download.state), Field<2>(download.bytes), Field<3>(download.total))
};

struct Result {
  SourceFrames frames;
  STACKPOLL_MESSAGE(7, Field<1>(frames))
};

using Message = std::variant<Configure, GoOffline, Open, Close, Lookup, Progress, Result>;

// `file` is -1 for none. Returns false if the other side has gone.
bool Send(int socket, const Message& message, int file = -1);

struct Received {
  Message message;
  UniqueFd file;
};

// Nothing if the other side has gone, or has sent a malformed message.
std::optional<Received> Receive(int socket);

}  // namespace stackpoll::helper_protocol
