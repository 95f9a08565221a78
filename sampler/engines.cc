#include "sampler/engines.h"

#include "base/error.h"
#include "process/permission.h"
#include "sampler/perf/perf_engine.h"
#include "sampler/ptrace/ptrace_engine.h"

namespace stackpoll {

std::unique_ptr<Engine> MakeEngine(EngineChoice choice, Job& job, double rate_hz) {
  try {
    if (choice != EngineChoice::kPtrace) {
      return std::make_unique<PerfEngine>(job, rate_hz, choice == EngineChoice::kAuto);
    }
  } catch (const Error& error) {
    if (choice == EngineChoice::kPerf) {
      throw Error(error.what(), error.remedy() + ", or use --engine ptrace");
    }
  }
  CheckPtraceCall();
  return std::make_unique<PtraceEngine>(job);
}

}  // namespace stackpoll
