#include "sampler/ptrace/ptrace_engine.h"

namespace stackpoll {

bool PtraceEngine::Begin(Time due) {
  if (Clock::now() - due > kMaxLateness) return false;
  CaptureAll();
  return true;
}

void PtraceEngine::CaptureAll() {
  table_.PrepareForStops();
  const Time now = Clock::now();
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = now, .polled_at = now});
  table_.Enqueue(open);
  table_.ForEachThread(
      [&](ThreadWatch& watch) { return table_.CaptureThread(watch, open, {.may_stop = true}); });
}

}  // namespace stackpoll
