// Why a thread is blocked.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace stackpoll {

namespace wait_kind {
inline constexpr std::string_view kLock = "lock";
inline constexpr std::string_view kCondition = "condition";
inline constexpr std::string_view kDisk = "disk";
inline constexpr std::string_view kNetwork = "network";
inline constexpr std::string_view kPipe = "pipe";
inline constexpr std::string_view kSleep = "sleep";
inline constexpr std::string_view kChild = "child";
inline constexpr std::string_view kOther = "other";
inline constexpr std::string_view kStopped = "stopped";
// Only in files: a condition with a timeout, which may end with no other thread's help.
inline constexpr std::string_view kTimedCondition = "timed_condition";
}  // namespace wait_kind

struct WaitKind {
  std::string_view name;
  std::string_view label;
  std::string_view part;  // Its label as a part of "blocked".
  bool always_listed = true;
};

inline constexpr auto kWaitKinds = std::to_array<WaitKind>({
    {wait_kind::kLock, "blocked on a lock", "on a lock"},
    {wait_kind::kCondition, "blocked on a condition", "on a condition"},
    {wait_kind::kDisk, "blocked on a disk", "on a disk"},
    {wait_kind::kNetwork, "blocked on the network", "on the network"},
    {wait_kind::kPipe, "blocked on a pipe", "on a pipe"},
    {wait_kind::kSleep, "sleeping", "sleeping"},
    {wait_kind::kChild, "blocked on a join or wait", "on a join or wait"},
    {wait_kind::kStopped, "stopped", "stopped", false},
    {wait_kind::kOther, "blocked", "otherwise"},
});

// A name that is not in the table is kOther.
constexpr const WaitKind& DescribeWait(std::string_view name) {
  if (name == wait_kind::kTimedCondition) name = wait_kind::kCondition;
  const auto* found = std::ranges::find(kWaitKinds, name, &WaitKind::name);
  return found != kWaitKinds.end() ? *found : kWaitKinds.back();
}

}  // namespace stackpoll
