// What stackpoll and its naming helper say to each other: lists of strings, over a stream socket.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

namespace stackpoll::helper_protocol {

// The one argument that makes stackpoll the helper, which has the socket as its stdin.
inline constexpr std::string_view kHelperArgument = "--naming-helper";

// The first word of a request. Only kName is answered.
inline constexpr std::string_view kRoot = "root";            // With the folder's descriptor.
inline constexpr std::string_view kDirectory = "directory";  // Then its path.
inline constexpr std::string_view kMove = "move";            // Then the old and the new folder.
inline constexpr std::string_view kOffline = "offline";      // Ask no debuginfod server any more.
inline constexpr std::string_view kOpen =
    "open";  // Then a key, the path, and "lines" or not; with the file.
inline constexpr std::string_view kClose = "close";  // Then the key.
inline constexpr std::string_view kName = "name";    // Then the key and an address.

// The first word of what the helper says. Any number of kDownload come before a kFrames.
inline constexpr std::string_view kDownload = "download";  // Then the fields of a Download.
inline constexpr std::string_view kFrames = "frames";      // Then function, file and line of each.

struct Message {
  std::vector<std::string> words;
  UniqueFd file;
};

// `file` is -1 for none. Both give up when the other side has gone.
bool Send(int socket, const std::vector<std::string>& words, int file = -1);
std::optional<Message> Receive(int socket);

}  // namespace stackpoll::helper_protocol
