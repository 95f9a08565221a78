// Command lines as they are stored and shown: with *** in the place of what looks like a secret.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stackpoll {

// The words of `command` are separated by NULs, as in /proc/PID/cmdline, and those of the result
// by spaces. Text without a NUL is read as a shell would read it.
std::string MaskSecrets(std::string_view command);
std::string MaskSecrets(const std::vector<std::string>& words);

}  // namespace stackpoll
