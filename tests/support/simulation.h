#pragma once

#include <random>
#include <vector>

#include "profile/profile.h"

namespace stackpoll::test {

// Samples of a steady program, in which line i + 1 of a.c has the weight weights[i]. Its threads
// are all on one line at each instant. It needs no file, and so is quick.
inline Profile Simulate(const std::vector<double>& weights, Id instants, std::mt19937& random,
                        Id threads = 1) {
  Profile profile{.run = {.duration_ns = instants * 5'000'000, .finished = true},
                  .processes = {{}}};
  for (Id id = 0; id < std::ssize(weights); ++id) {
    profile.frames.push_back({id, "/home/me/app", "f" + std::to_string(id % 4), "a.c", id + 1});
    profile.stacks.push_back({id, kNoId, id});
  }
  for (Id id = 0; id < threads; ++id)
    profile.threads.push_back({.id = id, .name = "app", .main = threads == 1});
  std::discrete_distribution<Id> line(weights.begin(), weights.end());
  for (Id id = 0; id < instants; ++id) {
    profile.instants.push_back({id, id * 5'000'000});
    const Id stack = line(random);
    // Incomplete stacks have no entry function, which would set the threads apart.
    for (Id thread = 0; thread < threads; ++thread) {
      profile.samples.push_back({thread, id, 1, stack, std::string{state::kCpu}, threads == 1});
    }
  }
  return profile;
}

}  // namespace stackpoll::test
