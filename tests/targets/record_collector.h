// A tool inside a program that takes CUPTI's kernel records and never subscribes, as NVIDIA's
// straggler detector does.
#pragma once

#include <cupti.h>

#include <thread>

#include "tests/targets/target.h"

inline std::atomic<int> records_collected = 0;

inline void CollectRecords() {
  const auto request = [](std::uint8_t** buffer, std::size_t* size, std::size_t* most) {
    *size = 1 << 16;
    *buffer = new std::uint8_t[*size];
    *most = 0;
  };
  // It never frees a buffer, since one of them may be an earlier tool's.
  const auto complete = [](CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t,
                           std::size_t size) {
    CUpti_Activity* record = nullptr;
    while (cuptiActivityGetNextRecord(buffer, size, &record) == CUPTI_SUCCESS) {
      if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ++records_collected;
    }
  };
  Require(cuptiActivityRegisterCallbacks(request, complete) == CUPTI_SUCCESS, "the callbacks");
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

// Runs `step`, which launches one kernel and waits for it, until SIGTERM. It collects from the
// start or from SIGUSR1 on, and fails unless it still gets its records in the end.
template <typename Step>
void RunCollecting(bool at_once, Step step) {
  static std::atomic<bool> told;
  told = at_once;
  static_cast<void>(std::signal(SIGUSR1, [](int) { told = true; }));
  for (bool first = true; running; first = false) {
    if (told.exchange(false)) {
      CollectRecords();
      std::puts("collecting");
      static_cast<void>(std::fflush(stdout));
    }
    step();
    if (first) Ready();
  }
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  records_collected = 0;
  for (int i = 0; i < 10; ++i) step();
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  Require(records_collected == 10, "its records are gone");
}
