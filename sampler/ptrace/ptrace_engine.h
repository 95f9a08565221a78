#pragma once

#include "sampler/thread_table.h"

namespace stackpoll {

// Stops each running thread just long enough to copy its registers and stack, and reads blocked
// threads through /proc.
class PtraceEngine final : public Engine {
 public:
  explicit PtraceEngine(Job& job) : table_(job) {}

  std::string_view name() const override { return "ptrace"; }
  bool Begin(Time due) override;
  void BeginSnapshot() override { CaptureAll(); }
  int fd() const override { return table_.fd(); }
  Time deadline() const override { return Time::max(); }
  void Advance(Time /*horizon*/) override { table_.Advance(); }
  std::optional<Snapshot> TakeFinished() override { return table_.TakeFinished(); }
  void Rest() override {}
  bool holds_threads() const override { return table_.holds_threads(); }
  void Recall() override { table_.Recall(); }
  void Abandon() override { table_.Abandon(); }

 private:
  void CaptureAll();

  ThreadTable table_;
};

}  // namespace stackpoll
