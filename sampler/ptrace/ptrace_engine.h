#pragma once

#include "sampler/thread_table.h"

namespace stackpoll {

// Stops each running thread just long enough to copy its registers and stack, and reads blocked
// threads through /proc.
class PtraceEngine final : public Engine {
 public:
  explicit PtraceEngine(Job& job) : roster_(job) {}

  std::string_view name() const override { return "ptrace"; }
  bool Begin(Time due) override;
  void BeginPeek() override { LookAtAll(); }
  int fd() const override { return roster_.fd(); }
  Time deadline() const override { return Time::max(); }
  void Advance(Time /*horizon*/) override { roster_.Advance(); }
  std::optional<Snapshot> TakeFinished() override { return roster_.TakeFinished(); }
  void Rest() override {}
  bool holds_threads() const override { return roster_.holds_threads(); }
  void Recall() override { roster_.Recall(); }
  void Abandon() override { roster_.Abandon(); }

 private:
  void LookAtAll();

  Roster roster_;
};

}  // namespace stackpoll
