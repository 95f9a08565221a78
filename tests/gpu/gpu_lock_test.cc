#include "gpu/protocol/gpu_lock.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <thread>

namespace stackpoll::test {
namespace {

std::string OwnUuid() { return "GPU-of-test-" + std::to_string(getpid()); }

TEST(GpuLocks, HaveOneHolderAtATime) {
  GpuLock first = LockGpu(OwnUuid());
  EXPECT_TRUE(first.socket && !first.handed_over);
  EXPECT_FALSE(LockGpu(OwnUuid()).socket);
  EXPECT_FALSE(BorrowGpu(OwnUuid()));
  EXPECT_TRUE(BorrowGpu(OwnUuid() + "-another"));
  first.socket.Reset();
  EXPECT_TRUE(BorrowGpu(OwnUuid()));
}

TEST(GpuLocks, ThatAreBorrowedGoToWhoeverAsks) {
  for (const bool had_counters : {true, false}) {
    UniqueFd borrowed = BorrowGpu(OwnUuid());
    const std::jthread borrower([&] {
      pollfd asked{borrowed.get(), POLLIN, 0};
      EXPECT_EQ(poll(&asked, 1, 10'000), 1);
      HandOverGpu(std::move(borrowed), had_counters);
    });
    const GpuLock lock = LockGpu(OwnUuid());
    EXPECT_TRUE(lock.socket);
    EXPECT_EQ(lock.handed_over, had_counters);
  }
}

TEST(GpuLocks, AreAskedForAgainIfTheBorrowerHasTakenThemBack) {
  UniqueFd borrowed = BorrowGpu(OwnUuid());
  const auto hand_over = [&] {
    pollfd asked{borrowed.get(), POLLIN, 0};
    EXPECT_EQ(poll(&asked, 1, 10'000), 1);
    HandOverGpu(std::move(borrowed), true);
  };
  std::jthread borrower;
  const GpuLock lock = LockGpu(OwnUuid(), [&] {
    hand_over();
    borrowed = BorrowGpu(OwnUuid());
    borrower = std::jthread(hand_over);
  });
  EXPECT_TRUE(borrower.joinable());
  EXPECT_TRUE(lock.socket && lock.handed_over);
}

TEST(GpuLocks, StayWithABorrowerThatDoesNotAnswer) {
  const UniqueFd borrowed = BorrowGpu(OwnUuid());
  const GpuLock lock = LockGpu(OwnUuid());
  EXPECT_FALSE(lock.socket || lock.handed_over);
}

}  // namespace
}  // namespace stackpoll::test
