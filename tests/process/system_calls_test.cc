// The rows of the table of system calls that depend on the arguments.
#include "process/system_calls.h"

#include <gtest/gtest.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/unique_fd.h"

namespace stackpoll::test {
namespace {

constexpr std::uint64_t kNoTimeoutMs = UINT64_MAX;

SyscallState BlockedIn(std::int64_t number, std::array<std::uint64_t, 6> arguments = {}) {
  return {.number = number, .arguments = arguments};
}

TEST(SystemCalls, ACallWithoutARowIsNeverSafe) {
  const SyscallState call = BlockedIn(SYS_fallocate);
  EXPECT_FALSE(LosesNoWorkWhenRepeated(call.number) || IsWait(call));
  EXPECT_FALSE(SurvivesStop(gettid(), call) || CanReissue(gettid(), call, true));
}

TEST(SystemCalls, PollKeepsItsTimeoutAcrossAStopAndEpollDoesNot) {
  EXPECT_TRUE(SurvivesStop(gettid(), BlockedIn(SYS_poll, {0, 0, 50})));
  EXPECT_FALSE(IsWait(BlockedIn(SYS_poll, {0, 0, 0})));
  EXPECT_TRUE(StopRestartsTimeout(gettid(), BlockedIn(SYS_epoll_wait, {0, 0, 0, 50})));
  EXPECT_FALSE(StopRestartsTimeout(gettid(), BlockedIn(SYS_epoll_wait, {0, 0, 0, kNoTimeoutMs})));
}

TEST(SystemCalls, ReadsAndWritesDependOnTheDescriptor) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const std::array files = {UniqueFd{ends[0]}, UniqueFd{ends[1]},
                            UniqueFd{socket(AF_UNIX, SOCK_STREAM, 0)}};
  const auto of_pipe = static_cast<std::uint64_t>(files[0].get());
  const auto of_socket = static_cast<std::uint64_t>(files[2].get());
  EXPECT_TRUE(SurvivesStop(gettid(), BlockedIn(SYS_read, {of_pipe})));
  EXPECT_FALSE(SurvivesStop(gettid(), BlockedIn(SYS_write, {of_pipe})));
  EXPECT_FALSE(StopRestartsTimeout(gettid(), BlockedIn(SYS_read, {of_pipe})));
  EXPECT_TRUE(StopRestartsTimeout(gettid(), BlockedIn(SYS_read, {of_socket})));
  EXPECT_TRUE(StopRestartsTimeout(gettid(), BlockedIn(SYS_splice, {of_pipe, 0, of_socket})));
}

TEST(SystemCalls, ALongWaitIsReissuedOnlyIfItLosesNeitherTimeNorASignal) {
  const std::array<timespec, 2> times = {{{1, 0}, {1, 1}}};
  const auto brief = reinterpret_cast<std::uint64_t>(times.data());
  const std::uint64_t longer = brief + sizeof(timespec);
  EXPECT_TRUE(CanReissue(gettid(), BlockedIn(SYS_nanosleep, {brief}), false));
  EXPECT_FALSE(CanReissue(gettid(), BlockedIn(SYS_nanosleep, {longer}), true));
  EXPECT_TRUE(CanReissue(gettid(), BlockedIn(SYS_ppoll, {0, 0, longer}), true));
  EXPECT_FALSE(CanReissue(gettid(), BlockedIn(SYS_ppoll, {0, 0, longer}), false));
  EXPECT_TRUE(CanReissue(gettid(), BlockedIn(SYS_futex, {0, FUTEX_WAIT_PRIVATE}), false));
  EXPECT_FALSE(CanReissue(gettid(), BlockedIn(SYS_futex, {0, FUTEX_WAIT, 0, longer}), true));
  EXPECT_FALSE(CanReissue(gettid(), BlockedIn(SYS_futex, {0, FUTEX_LOCK_PI}), true));
}

}  // namespace
}  // namespace stackpoll::test
