#pragma once

#include <memory>
#include <vector>

#include "sampler/perf/perf_stream.h"
#include "sampler/perf/tripwires.h"

namespace stackpoll {

// A time in which instants are left to gather, since none needs a /proc poll: every thread is
// asleep or has a stream, and tripwires tell when that ceases to be so. docs/design/capture.md has
// the reasoning. The watches and streams must outlive it.
class Nap {
 public:
  struct Member {
    ThreadWatch* watch = nullptr;
    PerfStream* stream = nullptr;  // Null for a thread that was asleep at the last poll.
  };

  // Null if the threads do not allow it, or the kernel refuses.
  static std::unique_ptr<Nap> Begin(std::vector<Member> members);
  ~Nap();

  const std::vector<Member>& members() const { return members_; }
  Time began() const { return began_; }

  // Whether an instant at `time` can be answered without a poll.
  bool Covers(Time time) { return time < wires_.TrippedAt().value_or(Time::max()); }

  // Call once the streams have been read and their timers set. They need that again at the
  // deadline, and when the descriptor is readable.
  void Prolong();
  void StayUp() { deadline_ = {}; }  // Until the next Prolong().
  Time deadline() const { return deadline_; }
  int fd() const { return wires_.fd(); }

 private:
  explicit Nap(std::vector<Member> members) : members_(std::move(members)) {}

  const std::vector<Member> members_;
  const Time began_ = Clock::now();
  Tripwires wires_;
  Time deadline_;
};

}  // namespace stackpoll
