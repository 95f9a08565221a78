// Capture leaves a busy core. Like the tests of bias, this needs another that is idle.
#include "sampler/idle_core.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "sampler/survivor.h"

namespace stackpoll::test {
namespace {

void BindTo(const std::vector<unsigned>& cores) {
  cpu_set_t set{};
  for (const unsigned core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);
}

TEST(IdleCore, IsFoundThoughTheThreadThatLentItsStorageLastRanThere) {
  cpu_set_t allowed{};
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  std::vector<unsigned> cores;
  for (unsigned core = 0; core < CPU_SETSIZE && cores.size() < 2; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  if (cores.size() < 2) GTEST_SKIP() << "needs two cores";

  unsigned here = cores[0];
  const auto spin_and_seek = [&] {
    BindTo({cores[0]});
    BindTo(cores);
    IdleCoreSeeker seeker;
    const Time end = Clock::now() + std::chrono::seconds(4);
    for (; here == cores[0] && Clock::now() < end; getcpu(&here, nullptr))
      seeker.Seek(Clock::now());
  };
  std::thread([&] {
    BindTo({cores[1]});
    RunAsSurvivor(Process(getpid()), spin_and_seek);
  }).join();
  EXPECT_EQ(here, cores[1]);
}

}  // namespace
}  // namespace stackpoll::test
