#include "sampler/ptrace/ptrace_engine.h"

namespace stackpoll {

bool PtraceEngine::Begin(Time due) {
  if (Clock::now() - due > kMaxLateness) return false;
  LookAtAll();
  return true;
}

void PtraceEngine::LookAtAll() {
  roster_.PrepareForStops();
  const Time now = Clock::now();
  const auto open = std::make_shared<Snapshot>(Snapshot{.time = now, .looked_at = now});
  roster_.Enqueue(open);
  roster_.ForEachThread(
      [&](ThreadWatch& watch) { return roster_.Look(watch, open, {.may_stop = true}); });
}

}  // namespace stackpoll
