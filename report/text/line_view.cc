#include <fmt/format.h>

#include <cmath>

#include "analysis/names/names.h"
#include "report/text/gpu_view.h"
#include "report/text/place_table.h"
#include "report/text/text_views.h"
#include "report/text/verdict_text.h"

namespace stackpoll {
namespace {

constexpr std::size_t kHostRows = 12;
constexpr std::size_t kWaitRows = 3;
constexpr std::size_t kDifferingRows = 3;
constexpr double kSpreadWorthARow = 0.02;

std::string DescribeSpread(const Share& share) {
  // With several threads, hits and n are on different scales.
  const double sigma = std::sqrt(share.n * share.fraction * (1 - share.fraction));
  return fmt::format("└ {:.0f} of {:.0f} trials, standard deviation {:.2f}",
                     share.fraction * share.n, share.n, sigma);
}

void PrintHostLine(const Page& page, PlaceTable& table, const LineShare& line) {
  const bool calls = MostlyCalls(line);
  table.Row(line.place, line.total, calls);
  const bool verbose = page.options().verbose;
  if (verbose) table.Note(DescribeSpread(line.total));
  const double smaller_part =
      std::min(line.self.fraction, line.total.fraction - line.self.fraction);
  if (smaller_part > (verbose ? 0 : 0.1 * line.total.fraction))
    table.Part(line.self, "on this line itself");
  // Its callers wait for the same, which need not be said again for each of them.
  if (calls && !verbose) return;
  for (std::size_t i = 0; i < line.waits_for.size(); ++i) {
    const auto& [name, share] = line.waits_for[i];
    if (!verbose && (i == kWaitRows || (i > 0 && share.fraction < Page::kNegligible))) break;
    table.Part(share, "waits for " + page.KernelName(name));
  }
}

void PrintSpread(const ProcessNames& names, const Spread& spread, PlaceTable& table, bool verbose) {
  const double range = spread.highest.share.fraction - spread.lowest.share.fraction;
  if (spread.differing.empty() && range < kSpreadWorthARow && !verbose) return;
  const std::size_t shown = std::min(spread.differing.size(), verbose ? SIZE_MAX : kDifferingRows);
  table.Note(fmt::format("└ sampled {:.0f}% to {:.0f}% by {}; {}",
                         100 * spread.lowest.share.fraction, 100 * spread.highest.share.fraction,
                         names.noun(),
                         shown == 0 ? "none shown to differ"
                                    : fmt::format("{} differ{}", spread.differing.size(),
                                                  spread.differing.size() == 1 ? "s" : "")));
  for (const auto& [process, share] : std::span{spread.differing}.first(shown)) {
    table.Part(share, "in " + names.Of(process));
  }
}

void PrintGroup(Page& page, const Report& report, const GroupReport& group) {
  page.Heading(report, group);
  page.States(group);
  std::int64_t left_out = 0;
  const auto shown = LinesToShow(page, group.lines, kHostRows, &left_out);
  if (!shown.empty()) {
    const ProcessNames names(report, group.processes);
    PlaceTable table(page, report, shown, "on the stack");
    for (const LineShare* line : shown) {
      PrintHostLine(page, table, *line);
      if (line->spread) PrintSpread(names, *line->spread, table, page.options().verbose);
    }
    if (left_out > 0) table.Note(Plural(left_out, "colder line") + " not shown (-v)");
  }
  PrintRanges(page, group.ranges, "inside");
}

}  // namespace

std::string FormatByLine(const Report& report, const TextOptions& options) {
  Page page(options);
  page.Headline(report);
  const std::vector<std::string> verdict = VerdictSentences(report);
  if (!verdict.empty() && options.verdict) {
    page.Blank();
    for (const std::string& sentence : verdict) page.Paragraph(sentence, "", "  ");
  }
  for (const GroupReport* group : page.Groups(report)) PrintGroup(page, report, *group);
  for (const GpuReport& gpu : report.gpus) PrintGpu(page, report, gpu);
  page.IdleNote(report);
  return page.Take();
}

}  // namespace stackpoll
