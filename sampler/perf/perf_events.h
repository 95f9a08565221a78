// The few uses of perf_event_open(2) that the perf engine makes.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/clock.h"
#include "base/unique_fd.h"
#include "process/process.h"
#include "unwind/stack_copy.h"

// NOLINTNEXTLINE(readability-identifier-naming): the kernel's name.
struct perf_event_mmap_page;

namespace stackpoll {

// The most that the kernel copies, less the rest of a record, whose size is 16 bits.
inline constexpr std::uint32_t kPerfStackBytes = 65'024;

// One event on one thread. It starts disabled, and a sample holds the user stack.
class PerfEvent {
 public:
  // These give nothing, with errno set, if the kernel refuses.
  // A sample after each `period` that the thread spends on a core, in the kernel or not.
  static std::optional<PerfEvent> OpenTimer(pid_t tid, Duration period);
  // A sample whenever the thread leaves a core, and records of switches, new code and its exit.
  static std::optional<PerfEvent> OpenSwitches(pid_t tid);
  // The timer again, but each sample makes the descriptor readable, and switches and its exit are
  // recorded.
  static std::optional<PerfEvent> OpenProbe(pid_t tid, Duration period);

  int fd() const { return fd_.get(); }
  std::uint64_t id() const { return id_; }

  bool WriteToRingOf(const PerfEvent& owner) const;
  // There is no way to enable it for one sample (PERF_EVENT_IOC_REFRESH). With a timer, that hangs
  // the machine on any kernel that has commit 18dbcbfabfff without eb3182ef0405, as 6.17.0 does.
  bool Enable() const;
  // Starts the new period now.
  void SetPeriod(Duration period) const;

 private:
  explicit PerfEvent(UniqueFd fd);

  UniqueFd fd_;
  std::uint64_t id_ = 0;
};

// Throws Error, with cause and remedy, unless the kernel lets us sample `process`. The first event
// on a machine, and the last, make the kernel patch its code, which takes 10 ms, so keep this open.
PerfEvent OpenIdleEvent(const Process& process);

struct PerfRecord {
  enum class Kind {
    kSample,
    kSwitchIn,
    kSwitchOut,
    kNewCode,
    kNewThread,
    kExec,
    kExit,
    kLost,
    kOther
  };
  Kind kind = Kind::kOther;
  Time time;
  std::uint64_t event = 0;         // For kSample, its id.
  std::optional<StackCopy> stack;  // For kSample, unless the thread has no user side any more.
  bool preempted = false;          // For kSwitchOut.
  RuntimeAddress address{};        // For kNewCode.
};

// Parses one whole record of those events. `map` tells where stacks end.
PerfRecord ParsePerfRecord(std::span<const std::byte> bytes, const MemoryMap& map);

// The buffer that the kernel writes an event's records into.
class PerfRing {
 public:
  // `bytes` is a power of two. The event's descriptor is readable whenever another half of that has
  // been written. Nothing if that much memory may not be locked.
  static std::optional<PerfRing> Map(const PerfEvent& event, std::size_t bytes);

  PerfRing(PerfRing&& other) noexcept;
  PerfRing& operator=(PerfRing&&) = delete;
  ~PerfRing();

  // Removes the oldest record, unless there is none or it is from after `horizon`.
  std::optional<PerfRecord> Pop(Time horizon, const MemoryMap& map);

  bool empty() const { return used() == 0; }
  // Whether a sample may have found no room. The kernel says so only once it has room again.
  bool full() const;

 private:
  PerfRing(perf_event_mmap_page* page, std::size_t bytes) : page_(page), bytes_(bytes) {}
  std::size_t used() const;
  std::span<const std::byte> Read(std::uint64_t position, std::size_t size);

  perf_event_mmap_page* page_;
  std::size_t bytes_;
  std::vector<std::byte> wrapped_;
};

}  // namespace stackpoll
