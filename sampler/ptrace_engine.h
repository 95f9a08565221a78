#pragma once

#include <deque>
#include <list>
#include <map>
#include <vector>

#include "base/unique_fd.h"
#include "sampler/address_space.h"
#include "sampler/engine.h"
#include "sampler/seized_thread.h"
#include "sampler/thread_watch.h"

namespace stackpoll {

// Stops each running thread just long enough to copy its registers and stack, and reads blocked
// threads through /proc. SIGCHLD must be blocked in every thread of this process.
//
// A thread that is inside a long system call, or waits for a core, stops late. Its user stack
// cannot change until then, so that one stop serves every instant that fell in between. Waiting
// for it would lose exactly the instants that belong to that line.
class PtraceEngine final : public Engine {
 public:
  PtraceEngine(const Process& process, const AddressSpace& space);

  std::string_view name() const override { return "ptrace"; }
  void Begin(Time now) override;
  int fd() const override { return child_signals_.get(); }
  void Advance() override;
  std::optional<Snapshot> TakeFinished() override;
  bool holds_threads() const override { return !stops_.empty(); }
  bool lost_access() const override { return lost_access_; }
  void Abandon() override;

 private:
  struct OpenSnapshot {
    Snapshot snapshot;
    std::size_t awaited = 0;
  };
  struct Stop {
    SeizedThread thread;
    ThreadIdentity identity;
    std::vector<OpenSnapshot*> waiting;
  };

  // Returns false if the thread is gone.
  bool Observe(ThreadWatch& watch, OpenSnapshot& open, const MemoryMap& map);
  void ObserveNewThreads(OpenSnapshot& open, const MemoryMap& map);
  void ReleaseStoppedThreads();
  static void Settle(Stop& stop, const std::optional<ThreadSnapshot>& result);

  const Process& process_;
  const AddressSpace& space_;
  UniqueFd child_signals_;
  std::map<pid_t, ThreadWatch> watches_;
  std::uint64_t next_serial_ = 0;
  bool lost_access_ = false;
  std::list<Stop> stops_;
  std::deque<OpenSnapshot> open_;
};

}  // namespace stackpoll
