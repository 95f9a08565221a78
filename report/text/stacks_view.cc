#include <fmt/format.h>

#include <random>

#include "analysis/names/names.h"
#include "analysis/selection.h"
#include "base/text.h"
#include "report/text/text_views.h"

namespace stackpoll {
namespace {

struct Drawn {
  Id instant = 0;
  Observation thread;
};

// Reservoir sampling. Returns how many there were to draw from.
std::size_t Draw(const Analysis& analysis, std::size_t count, std::uint64_t seed, bool with_idle,
                 std::vector<Drawn>& drawn) {
  const std::vector<const GroupReport*> groups = analysis.report().GroupsInView(with_idle);
  std::mt19937_64 random(seed);
  std::size_t seen = 0;
  ForEachInstant(analysis.profile(), [&](const Instant& instant) {
    for (const Observation& thread : instant.threads) {
      if (groups[Index(analysis.GroupOf(thread))] == nullptr || thread.state == kFilteredOut)
        continue;
      const std::size_t place = std::uniform_int_distribution<std::size_t>(0, seen++)(random);
      if (drawn.size() < count) {
        drawn.push_back({instant.id, thread});
      } else if (place < count) {
        drawn[place] = {instant.id, thread};
      }
    }
  });
  std::ranges::stable_sort(drawn, {}, &Drawn::instant);
  return seen;
}

void StackRows(Page& page, const Analysis& analysis, const Drawn& drawn) {
  using Style = Page::Style;
  const Profile& profile = analysis.profile();
  const ThreadRow& thread = profile.threads[Index(drawn.thread.thread)];
  page.Blank();
  page.Row({{fmt::format("At {:.3f} s, {} (tid {}): {}",
                         Seconds(Duration{profile.instants[Index(drawn.instant)].time_ns}),
                         thread.name, thread.tid, DescribeState(drawn.thread.state).label),
             Style::kBold}});
  for (const Id id : drawn.thread.WaitsFor()) {
    page.Row({{"  [GPU] " + page.KernelName(profile.operations[Index(id)].name), Style::kBold}});
  }
  const Frames own = analysis.own_code().Own(drawn.thread.stack);
  for (const FrameRow* frame : FramesOf(profile, drawn.thread.stack)) {
    const Place place = Place::Of(*frame);
    const bool is_own = std::ranges::find(own, frame) != own.end();
    std::string where;
    if (!place.function.empty() || !place.file.empty()) {
      where = place.file.empty() ? std::string{BaseName(frame->module)} : Location(place);
    }
    page.Row({{"  " + page.Name(FunctionOrOffset(place)), is_own ? Style::kPlain : Style::kDim},
              {frame->inlined ? " (inlined) " : " ", Style::kDim},
              {where, is_own ? Style::kAccent : Style::kDim},
              {fmt::format("  {}", is_own ? Trim(analysis.report().SourceOf(place)) : "")}});
  }
  if (!drawn.thread.run->complete) page.Row({{"  (its callers are unknown)", Style::kDim}});
}

}  // namespace

std::string FormatStacks(const Analysis& analysis, std::size_t count, std::uint64_t seed,
                         const TextOptions& options) {
  std::vector<Drawn> drawn;
  const std::size_t all = Draw(analysis, count, seed, options.idle, drawn);
  Page page(options);
  page.Paragraph(fmt::format("{} of {} stacks, drawn at random. Each has its innermost call first.",
                             drawn.size(), all));
  for (const Drawn& sample : drawn) StackRows(page, analysis, sample);
  return page.Take();
}

}  // namespace stackpoll
