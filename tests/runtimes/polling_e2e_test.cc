// A thread that asks the GPU over and over waits for it. One that asks among other work does not.
#include "tests/support/end_to_end.h"

namespace stackpoll::test {
namespace {

class Polling : public EndToEnd {
 protected:
  Json Sampled(const char* name) const {
    return MainGroup(Attach(*StartTarget({"polling", name}), {"-n", "500", "-r", "1000"}));
  }

  // Against the same samples, so that the machine's load does not matter. The loop's own few
  // instructions are host code, which is under 2% of it.
  void ExpectAllOfItWaits(const char* name, const char* function) const {
    SCOPED_TRACE(name);
    const Json group = Sampled(name);
    const double in_loop = FunctionShare(group, function);
    EXPECT_GT(in_loop, 0.05);
    EXPECT_NEAR(StateShare(group, "gpu_wait"), in_loop, 0.02);
  }
};

TEST_F(Polling, ALoopOfQueriesWaitsForTheGpu) {
  ExpectAllOfItWaits("spin", "Spin()");
  ExpectAllOfItWaits("brief-spin", "Spin()");
  ExpectAllOfItWaits("wrapper", "ThroughAWrapper");
}

TEST_F(Polling, SoDoThePausesInIt) {
  ExpectAllOfItWaits("yield", "Yield");
  ExpectAllOfItWaits("sleep", "Sleep");
}

TEST_F(Polling, AQueryAmongOtherWorkIsJustACall) {
  for (const char* name : {"among-calls", "among-inline-work"}) {
    const Json group = Sampled(name);
    EXPECT_EQ(StateShare(group, "gpu_wait"), 0) << name;
    EXPECT_GT(StateShare(group, "cuda_api"), 0) << name;
  }
  const Json group = Sampled("heartbeat");
  EXPECT_EQ(StateShare(group, "gpu_wait"), 0);
  EXPECT_GT(StateShare(group, "blocked"), 0);
}

}  // namespace
}  // namespace stackpoll::test
