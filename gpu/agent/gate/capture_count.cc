#include "gpu/agent/gate/capture_count.h"

#include <algorithm>

#include "gpu/agent/cuda/driver.h"
#include "gpu/agent/own_process.h"

namespace stackpoll::agent {
namespace {

// Driver 580 has the count 204 bytes into what the context's twelfth word points to.
constexpr std::size_t kContextWords = 64;
constexpr std::size_t kWordsBehindEach = 128;

using Snapshot = std::vector<std::uint32_t>;

// What the first words of the context point to, if they are pointers.
Snapshot TakeSnapshot(CUcontext context) {
  Snapshot snapshot;
  for (const std::uint64_t pointer :
       ReadOwnWords(reinterpret_cast<std::uintptr_t>(context), kContextWords)) {
    for (const std::uint64_t word : ReadOwnWords(pointer, kWordsBehindEach)) {
      snapshot.push_back(static_cast<std::uint32_t>(word));
      snapshot.push_back(static_cast<std::uint32_t>(word >> 32U));
    }
  }
  return snapshot;
}

std::vector<std::size_t> FindCount(CUcontext context) {
  OwnCapture first(context);
  OwnCapture second(context);
  const Snapshot at_rest = TakeSnapshot(context);
  std::vector<std::size_t> places(at_rest.size());
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = i;
  const auto keep_those_up_by = [&](std::uint32_t open) {
    const Snapshot now = TakeSnapshot(context);
    std::erase_if(places, [&](std::size_t i) { return now[i] != at_rest[i] + open; });
  };
  first.Begin();
  keep_those_up_by(1);
  second.Begin();
  keep_those_up_by(2);
  first.End();
  keep_those_up_by(1);
  second.End();
  keep_those_up_by(0);
  return places;
}

}  // namespace

Captures CaptureCount::Read(const std::vector<CUcontext>& contexts) {
  for (CUcontext context : contexts) {
    if (places_.empty()) places_ = FindCount(context);
    if (places_.empty()) return Captures::kUnknown;
    const Snapshot snapshot = TakeSnapshot(context);
    // Memory that cannot be read is all zeros too.
    if (std::ranges::count(snapshot, 0U) == std::ssize(snapshot)) return Captures::kUnknown;
    if (std::ranges::any_of(places_, [&](std::size_t i) { return snapshot[i] != 0; })) {
      return Captures::kOpen;
    }
  }
  return Captures::kNone;
}

}  // namespace stackpoll::agent
