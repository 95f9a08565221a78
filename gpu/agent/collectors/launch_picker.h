#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <random>
#include <span>

#include "gpu/protocol/protocol.h"

namespace stackpoll::agent {

// Picks the launches whose stacks are taken: at random, each with a probability that is settled
// before the draw, and about kPicksPerSecond of them however many there are. Half of the picks are
// shared equally among the kinds of launch, so that rare ones are seen. The other half go by the
// GPU time that each kind has been seen to take. Thread-safe.
class LaunchPicker {
 public:
  static constexpr double kPicksPerSecond = 200;

  void Start(std::uint64_t seed);
  void Stop();

  // If this call is picked, returns the probability with which it was.
  std::optional<double> Pick(std::uint64_t kind, std::uint32_t call);

  // Tells how long the work of picked calls took.
  void Learn(std::span<const protocol::Span> spans);

  // Call ten times a second. It decays the counts, so that each covers about the last second.
  void Age();

 private:
  // Kinds that share a slot are treated as one, which costs precision and nothing else.
  struct Kind {
    double launches = 0;
    double picks = 0;
    double picked_ns = 0;

    // Work is taken to be short until it is known.
    double mean_ns() const { return (picked_ns + 1000) / (picks + 1); }
  };
  struct Picked {
    std::uint32_t call = 0;
    Kind* kind = nullptr;
  };

  std::mutex mutex_;
  bool on_ = false;
  std::mt19937_64 random_;
  std::array<Kind, 1024> kinds_{};
  std::array<Picked, 1024> picked_{};  // By call, modulo its size.
  double rarity_ = 0;                  // The sum over launches of 1 / their kind's count.
  double expected_ns_ = 0;             // The sum of their kind's mean time.
};

}  // namespace stackpoll::agent
