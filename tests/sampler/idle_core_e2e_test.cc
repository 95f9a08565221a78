// Capture leaves a busy core. Like the tests of bias, this needs another that is idle.
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <thread>
#include <vector>

#include "process/ptrace/tracer_process.h"
#include "sampler/idle_core.h"
#include "tests/support/cores.h"

namespace stackpoll::test {
namespace {

TEST(IdleCore, IsFoundThoughTheThreadThatLentItsStorageLastRanThere) {
  std::vector<unsigned> cores = AllowedCores();
  if (cores.size() < 2) GTEST_SKIP() << "needs two cores";
  cores.resize(2);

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
    RunInTracerProcess(Process(getpid()), spin_and_seek);
  }).join();
  EXPECT_EQ(here, cores[1]);
}

}  // namespace
}  // namespace stackpoll::test
