// What the agent asks the kernel about the process that it is in.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string_view>
#include <vector>

namespace stackpoll::agent {

std::set<pid_t> OwnThreads();
std::size_t CountOwnThreadsNamed(std::string_view name);

// A seccomp filter may kill the process for the call that ReadOwnWords makes.
void AllowOwnMemoryReads(bool allowed);

// It reads through the kernel, so `address` can be anything. What cannot be read is zero.
std::vector<std::uint64_t> ReadOwnWords(std::uint64_t address, std::size_t count);

}  // namespace stackpoll::agent
