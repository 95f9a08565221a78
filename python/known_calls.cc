#include "python/known_calls.h"

#include <algorithm>

namespace stackpoll::python {
namespace {

constexpr std::size_t kMostCalls = 100'000;

RawFrame CallerOf(std::span<const RawFrame> frames, std::size_t index) {
  return index + 1 < frames.size() ? frames[index + 1] : RawFrame{};
}

}  // namespace

void KnownCalls::Learn(std::span<const RawFrame> frames) {
  if (calls_.size() + stable_once_.size() + unconfirmed_.size() > kMostCalls) *this = {};
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const RawFrame caller = CallerOf(frames, i);
    // What reads alone have shown of the pair may be wrong.
    if (certain_.emplace(caller.code, frames[i].code).second) {
      calls_.erase(calls_.lower_bound({caller.code, frames[i].code, 0}),
                   calls_.upper_bound({caller.code, frames[i].code, UINT64_MAX}));
    }
    calls_.insert({caller.code, frames[i].code, caller.position});
  }
}

bool KnownCalls::NoteLasting(std::span<const RawFrame> frames, bool may_stop) {
  if (calls_.size() + stable_once_.size() + unconfirmed_.size() > kMostCalls) *this = {};
  bool known = true;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const RawFrame caller = CallerOf(frames, i);
    if (may_stop && IsKnownFromElsewhere(caller, frames[i])) {
      known = false;
    } else {
      calls_.insert({caller.code, frames[i].code, caller.position});
    }
  }
  return known;
}

bool KnownCalls::IsKnownFromElsewhere(const RawFrame& caller, const RawFrame& callee) const {
  return certain_.contains({caller.code, callee.code}) && !Has(caller, callee);
}

bool KnownCalls::IsAtCall(const RawFrame& frame) const {
  return std::any_of(calls_.lower_bound({frame.code, 0, 0}),
                     calls_.upper_bound({frame.code, UINT64_MAX, UINT64_MAX}),
                     [&](const Call& call) { return std::get<2>(call) == frame.position; });
}

bool KnownCalls::SeemsTorn(const RawFrame& caller, const RawFrame& callee) {
  // Usually the callee has just returned, and its caller has gone on to another instruction.
  const auto next = calls_.lower_bound({caller.code, callee.code, 0});
  if (next != calls_.end() && std::get<0>(*next) == caller.code &&
      std::get<1>(*next) == callee.code)
    return true;
  // So many stops would have found a frequent call.
  constexpr std::uint64_t kEnoughStops = 32;
  const auto first = unconfirmed_.try_emplace({caller.code, callee.code}, still_reads_).first;
  return still_reads_ - first->second >= kEnoughStops;
}

void KnownCalls::NoteStable(const RawFrame& caller, const RawFrame& callee) {
  const Call call{caller.code, callee.code, caller.position};
  if (!stable_once_.insert(call).second) calls_.insert(call);
}

}  // namespace stackpoll::python
