#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "base/files/files.h"
#include "tests/support/with_agent.h"

namespace stackpoll::test {
namespace {

using SeccompFilter = WithAgent;

TEST_F(SeccompFilter, KeepsTheAgentOutAtEveryLevelUntilItIsTrusted) {
  const auto filter = [] {
    sock_filter allow BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    const sock_fprog program{1, &allow};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  };
  const auto target = StartTarget({"fake_cuda_program", "blocking"}, {.before_exec = filter});
  EXPECT_THAT(WarningText(Attach(*target, {"-n", "20"}, WithDoubles()), "gpu-unavailable"),
              HasSubstr("--trust-seccomp"));
  for (const char* level : {"lines", "kernels"}) {
    const Outcome outcome = Stackpoll({target->pid_text(), "--gpu", level}, WithDoubles());
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("--trust-seccomp"));
  }
  EXPECT_THAT(ReadFile("/proc/" + target->pid_text() + "/maps").value(),
              Not(HasSubstr("libstackpoll-agent")));
  EXPECT_EQ(Attach(*target, {"-n", "20", "--trust-seccomp"}, WithDoubles())["gpus"].size(), 1);
  ExpectCleanExit(*target);
}

}  // namespace
}  // namespace stackpoll::test
