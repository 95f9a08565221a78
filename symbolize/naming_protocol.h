// What stackpoll and its naming helper say to each other: lists of strings, over a stream socket.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

namespace stackpoll::naming {

// The one argument that makes stackpoll the helper, which has the socket as its stdin.
inline constexpr std::string_view kHelperArgument = "--naming-helper";

// The first word of a request. Only kName is answered, with function, file and line for each frame.
inline constexpr std::string_view kRoot = "root";            // With the folder's descriptor.
inline constexpr std::string_view kDirectory = "directory";  // Then its path.
inline constexpr std::string_view kMove = "move";            // Then the old and the new folder.
inline constexpr std::string_view kOpen =
    "open";  // Then a key, the path, and "lines" or not; with the file.
inline constexpr std::string_view kName = "name";  // Then the key and an address.

struct Message {
  std::vector<std::string> words;
  UniqueFd file;
};

// `file` is -1 for none. Both give up when the other side has gone.
bool Send(int socket, const std::vector<std::string>& words, int file = -1);
std::optional<Message> Receive(int socket);

}  // namespace stackpoll::naming
