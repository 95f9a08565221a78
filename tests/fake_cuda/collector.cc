// Programs on the doubles that collect CUPTI's records themselves.
#include "tests/targets/record_collector.h"

// Under other names, since CUPTI's headers declare the real ones.
int FakeInit(bool blocking_waits) asm("cuInit");
int FakeLaunch(const char* name, TargetClock::duration length) asm("cuLaunchKernelEx");
int FakeSynchronize() asm("cuCtxSynchronize_v2");

namespace {

void Step() {
  FakeLaunch("_Z5relaxPfi", 1ms);
  FakeSynchronize();
}

}  // namespace

int main(int argc, char** argv) {
  FakeInit(true);
  return RunCase(argc, argv,
                 {{"at-once", [] { RunCollecting(true, Step); }},
                  {"later", [] { RunCollecting(false, Step); }}});
}
