#include "analysis/trunk.h"

namespace stackpoll {

void MarkWrappers(std::vector<LineShare>& lines, const std::set<Id>& stacks,
                  const OwnCode& own_code) {
  constexpr double kNearlyAll = 0.9;
  std::map<Place, LineShare*> by_place;
  for (LineShare& line : lines) by_place[line.place] = &line;
  std::map<const FrameRow*, LineShare*> by_frame;
  std::set<const LineShare*> telling;
  std::set<const LineShare*> wrappers;
  for (const Id stack : stacks) {
    Frames frames = own_code.Shown(stack, true);
    KeepTelling(frames);
    const LineShare* callee = nullptr;
    for (const FrameRow* frame : frames) {
      const auto [known, is_new] = by_frame.try_emplace(frame);
      if (is_new) {
        const auto found = by_place.find(own_code.RowOf(*frame));
        known->second = found != by_place.end() ? found->second : nullptr;
      }
      const LineShare* line = known->second;
      if (line == nullptr) continue;
      telling.insert(line);
      const double total = line->total.fraction;
      if (callee != nullptr && callee != line && callee->total.fraction >= kNearlyAll * total &&
          callee->total.fraction <= total && line->self.fraction <= (1 - kNearlyAll) * total) {
        wrappers.insert(line);
      }
      callee = line;
    }
  }
  for (LineShare& line : lines) line.trunk = !telling.contains(&line) || wrappers.contains(&line);
}

}  // namespace stackpoll
