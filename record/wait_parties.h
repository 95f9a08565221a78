#pragma once

#include <map>
#include <optional>
#include <set>

#include "profile/profile.h"
#include "sampler/sample.h"

namespace stackpoll {

// Finds the sampled thread that a wait names: by its id, or by the pipe that its process holds.
class WaitParties {
 public:
  void AddThread(const ThreadIdentity& thread, Id row);
  void RemoveThread(std::uint64_t serial);

  // For a process, that is its main thread.
  std::optional<Id> Find(const ThreadIdentity& waiter, const Wait& wait);

 private:
  using Key = std::pair<std::uint64_t, pid_t>;  // A process's serial, and an id as that sees it.
  struct Known {
    std::weak_ptr<Target> main_of;
    Id row = 0;
    std::vector<Key> keys;
  };

  std::optional<Id> OtherEnd(const ThreadIdentity& waiter, std::uint64_t pipe, bool is_long);
  void ListPipes();

  std::map<std::uint64_t, Known> threads_;  // By serial.
  std::map<Key, Id> rows_;
  std::map<std::uint64_t, bool> in_other_namespace_;  // By the serial of a process.

  // By inode: the serials of the processes that have each end, and their main threads.
  std::map<std::uint64_t, std::array<std::map<std::uint64_t, Id>, 2>> pipes_;
  Time listed_at_;
  Duration listing_time_{};
};

}  // namespace stackpoll
