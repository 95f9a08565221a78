#include "python/running_walker.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "python/code.h"

namespace stackpoll::python {
namespace {

// Each cache line that we read costs the thread a miss when it next writes there.
constexpr std::size_t kSmallBlockBytes = 128;

// How many calls the thread may have made between our reads of its frame pointer and of its frames.
constexpr std::size_t kMostMissedCalls = 8;

struct Link {
  std::uint64_t address = 0;
  RawFrame frame;

  bool operator==(const Link&) const = default;
};
using Chain = std::vector<Link>;  // Outermost first.

// From `frame` up to `until`, which is left out. Empty if that is not reached in `most` frames.
Chain ChainBetween(const Layout& layout, PagedMemory& memory, std::uint64_t frame,
                   std::uint64_t until, std::size_t most) {
  Chain chain;
  memory.ForgetFailure();
  // A torn read often leads in a circle, and so back to the last frame whose count is a power of 2.
  std::uint64_t milestone = 0;
  for (std::size_t count = 1; frame != until;
       frame = memory.Get(frame + layout.frame_previous), ++count) {
    if (frame == 0 || frame == milestone || count > most || memory.failed()) return {};
    if (std::has_single_bit(count)) milestone = frame;
    const bool marks_entry =
        layout.least_entry != 0 &&
        memory.Get<std::uint8_t>(frame + layout.frame_entry) >= layout.least_entry;
    if (!marks_entry) chain.push_back({frame, ReadFrame(layout, memory, frame)});
  }
  std::ranges::reverse(chain);
  return memory.failed() ? Chain{} : chain;
}

RawFrame CallerIn(const Chain& chain, std::size_t depth) {
  return depth > 0 ? chain[depth - 1].frame : RawFrame{};
}

// How many outer frames the two have in common, but for the position in the last of them.
std::size_t CommonDepth(const Chain& a, const Chain& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  const bool same_call = in_a != a.end() && in_b != b.end() && in_a->address == in_b->address &&
                         in_a->frame.code == in_b->frame.code;
  return static_cast<std::size_t>(in_a - a.begin()) + (same_call ? 1 : 0);
}

std::size_t KnownDepth(const Chain& chain, const KnownCalls& calls) {
  std::size_t depth = 0;
  while (depth < chain.size() && calls.Has(CallerIn(chain, depth), chain[depth].frame)) ++depth;
  return depth;
}

// The same, with the further calls that all three reads agree on, which it notes. A suspended
// generator's frame has no caller, and must not pass for the thread's first.
std::size_t StableDepth(const Chain& a, const Chain& b, const Chain& c, KnownCalls& calls,
                        bool may_stop) {
  const std::size_t stable = std::min(CommonDepth(a, b), CommonDepth(a, c));
  std::size_t depth = KnownDepth(a, calls);
  for (; depth > 0 && depth < stable; ++depth) {
    if (may_stop && calls.IsKnownFromElsewhere(CallerIn(a, depth), a[depth].frame)) break;
    calls.NoteStable(CallerIn(a, depth), a[depth].frame);
  }
  return depth;
}

std::vector<RawFrame> InnermostFirst(std::span<const Link> chain) {
  std::vector<RawFrame> frames;
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) frames.push_back(link->frame);
  return frames;
}

bool AreAlike(std::span<const RawFrame> anchored, std::span<const RawFrame> plain) {
  return std::ranges::equal(anchored, plain, [](const RawFrame& a, const RawFrame& b) {
    return a.code == b.code && a.position == b.position;
  });
}

}  // namespace

std::optional<RunningWalker::Walk> RunningWalker::Read(const Layout& layout, pid_t tid,
                                                       std::uint64_t state,
                                                       const ThreadMarks& marks, KnownCalls& calls,
                                                       bool may_stop) {
  const auto read = [&](PagedMemory& memory) {
    memory.Prefetch(blocks_);
    Chain chain =
        ChainBetween(layout, memory, InnermostFrame(layout, memory, state), 0, kMostFrames);
    if (!chain.empty()) Remember(chain.back().address);
    return chain;
  };
  PagedMemory first(tid, kSmallBlockBytes);
  PagedMemory second(tid, kSmallBlockBytes);
  PagedMemory third(tid, kSmallBlockBytes);
  Chain chain = read(first);
  if (!RunsOn(layout, first, state, marks)) return std::nullopt;
  const Chain again = read(second);
  if (!may_stop && !chain.empty()) tally_.Add(InnermostFirst(chain), calls);

  std::size_t depth = KnownDepth(chain, calls);
  bool goes_on = false;
  if (!chain.empty() && (chain == again || CommonDepth(chain, again) > depth)) {
    const Chain last = read(third);
    // A suspended generator's frame has no caller, and looks the same at every read.
    if (chain == again && chain == last &&
        (depth > 0 || !IsResumable(layout, third, chain.front().frame.code))) {
      std::optional<std::vector<RawFrame>> frames = WalkFrames(layout, third, state);
      if (frames && AreAlike(*frames, InnermostFirst(chain))) {
        const bool known = calls.NoteLasting(*frames, may_stop);
        blocks_ = first.UsedBlocks();
        return Walk{.frames = std::move(*frames), .lasts = true, .known = known};
      }
    }
    depth = StableDepth(chain, again, last, calls, may_stop);
    goes_on = depth > 0 && depth < std::min(CommonDepth(chain, again), CommonDepth(chain, last));
  }
  std::vector<std::uint64_t> unsteady;
  const std::size_t steady = depth > 0 ? CommonDepth(chain, again) : 0;
  for (const Chain* one : {&std::as_const(chain), &again}) {
    for (const Link& link : std::span{*one}.subspan(steady)) {
      // Where a read is torn from its start, a frame's own link tells whether it has stayed.
      const std::uint64_t caller = first.Get(link.address + layout.frame_previous);
      if (steady > 0 || caller == 0 || caller != second.Get(link.address + layout.frame_previous))
        unsteady.push_back(link.frame.code);
    }
  }
  bool whole = depth == chain.size() || calls.SeemsTorn(CallerIn(chain, depth), chain[depth].frame);
  bool torn = depth == 0 || depth < chain.size();
  chain.resize(depth);

  // A frame that is at a known call is waiting for its callee, wherever the pointer said it was.
  for (const std::uint64_t candidate : innermost_) {
    const Chain more = chain.empty() ? ChainBetween(layout, first, candidate, 0, kMostFrames)
                                     : ChainBetween(layout, first, candidate, chain.back().address,
                                                    kMostMissedCalls);
    for (const Link& link : more) {
      if (!calls.Has(CallerIn(chain, chain.size()), link.frame)) break;
      chain.push_back(link);
    }
  }
  blocks_ = first.UsedBlocks();
  if (chain.empty()) return std::nullopt;
  torn |= chain.size() > depth;
  // Up to 3.10 a frame is unlinked at its return, so too little is left to mend with.
  whole &= !torn || (layout.minor > 10 && !calls.IsAtCall(chain.back().frame));
  return Walk{.frames = InnermostFirst(chain),
              .torn = torn,
              .whole = whole,
              .goes_on = goes_on,
              .unsteady = std::move(unsteady)};
}

void RunningWalker::Remember(std::uint64_t innermost) {
  constexpr std::size_t kMostRemembered = 8;
  std::erase(innermost_, innermost);
  innermost_.push_front(innermost);
  if (innermost_.size() > kMostRemembered) innermost_.pop_back();
}

}  // namespace stackpoll::python
