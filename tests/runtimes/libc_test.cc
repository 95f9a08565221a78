#include <gtest/gtest.h>

#include <array>

#include "runtimes/library_code.h"
#include "runtimes/thread_state.h"

namespace stackpoll::test {
namespace {

// libc and the file that has its threads, as glibc 2.34, RHEL 8 and Alpine name them.
constexpr std::array<std::pair<const char*, const char*>, 3> kLibcs = {{
    {"/sysroot/libc.so.6", "/sysroot/libc.so.6"},
    {"/sysroot/libc-2.28.so", "/sysroot/libpthread-2.28.so"},
    {"/sysroot/ld-musl-x86_64.so.1", "/sysroot/ld-musl-x86_64.so.1"},
}};

TEST(EachLibc, ShowsAWaitForTheGil) {
  for (const auto& [libc, threads] : kLibcs) {
    const std::array stack = {ClueOf("pthread_cond_timedwait", threads, false),
                              ClueOf("take_gil", "/opt/libpython3.11.so.1.0", false, true)};
    EXPECT_EQ(StateOf(stack, true), "gil_wait") << threads;
  }
}

TEST(EachLibc, ShowsAWaitInOpenMp) {
  for (const auto& [libc, threads] : kLibcs) {
    const StateClue team = ClueOf("", "/opt/libomp.so.5", false);
    EXPECT_EQ(StateOf(std::array{ClueOf("pthread_cond_wait", threads, false), team}, true),
              "openmp_wait")
        << threads;
    EXPECT_EQ(StateOf(std::array{ClueOf("sched_yield", libc, false), team}, false), "openmp_wait")
        << libc;
  }
}

TEST(EachLibc, IsNotTheUsersCodeWhereverItIsInstalled) {
  for (const auto& [libc, threads] : kLibcs) {
    EXPECT_TRUE(IsLibraryCode("read", "", libc)) << libc;
    EXPECT_TRUE(IsLibraryCode("start_thread", "", threads)) << threads;
  }
  EXPECT_TRUE(IsLibraryCode("exp", "", "/sysroot/libm-2.28.so"));
  EXPECT_TRUE(IsLibraryCode("_dl_fixup", "", "/sysroot/ld-2.28.so"));
  for (const char* own : {"/src/ld-new", "/src/libcache.so", "/src/libmesh.so"}) {
    EXPECT_FALSE(IsLibraryCode("main", "", own)) << own;
  }
}

}  // namespace
}  // namespace stackpoll::test
