// Snapshots are unwound in order, so one that waits for a thread holds up all later ones.
#include <csignal>

#include "sampler/unwind_stage.h"
#include "tests/support/end_to_end.h"

namespace stackpoll::test {
namespace {

using HoldUps = EndToEnd;

TEST_F(HoldUps, DoNotKeepANewProgramsCodeAndCommandFromBeingRead) {
  const auto target = StartTarget(
      {"/bin/sh", "-c", "trap 'exec \"$0\" blocked' USR1; echo ready; while :; do sleep 0.01; done",
       Built("tests/shares")});
  Job job({target->pid()});
  const AddressSpace& space = job.roots().front()->space;
  UnwindStage unwinding;
  target->Signal(SIGUSR1);
  EXPECT_TRUE(Eventually([&] {
    unwinding.ReadAhead(job.roots().front());
    return space.current()->FindModule([](std::string_view name) { return name == "shares"; }) !=
               nullptr &&
           space.last_command().ends_with("shares blocked");
  }));
  target->Terminate();
  EXPECT_THAT(space.last_command(), testing::EndsWith("shares blocked"));
}

}  // namespace
}  // namespace stackpoll::test
