#include <fmt/format.h>

#include <cmath>

#include "analysis/names/names.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "report/text/amounts.h"
#include "report/text/gpu_view.h"
#include "report/text/place_table.h"
#include "report/text/text_views.h"
#include "report/text/usage_text.h"
#include "report/text/verdict_text.h"

namespace stackpoll {
namespace {

constexpr std::size_t kHostRows = 12;
constexpr std::size_t kWaitRows = 3;
constexpr std::size_t kDifferingRows = 3;
constexpr double kSpreadWorthARow = 0.02;
constexpr double kImportsWorthARow = 0.02;

std::string DescribeSpread(const Share& share) {
  // With several threads, hits and n are on different scales.
  const double sigma = std::sqrt(share.n * share.fraction * (1 - share.fraction));
  return fmt::format("└ {:.0f} of {:.0f} trials, standard deviation {:.2f}",
                     share.fraction * share.n, share.n, sigma);
}

void PrintHostLine(const Page& page, const Report& report, PlaceTable& table,
                   const LineShare& line) {
  const bool calls = MostlyCalls(line);
  table.Row(line.place, line.total, calls);
  const bool verbose = page.options().verbose;
  if (verbose) table.Note(DescribeSpread(line.total));
  const double smaller_part =
      std::min(line.self.fraction, line.total.fraction - line.self.fraction);
  if (smaller_part > (verbose ? 0 : 0.1 * line.total.fraction) && page.brevity() < 2)
    table.Part(line.self, line.place.has_source() ? "on this line itself" : "in that code itself");
  // Its callers wait for the same, which need not be said again for each of them.
  if (calls && !verbose) return;
  if (line.system && Page::IsWorthSaying(*line.system) && page.brevity() < 4)
    table.Part(*line.system, "in the kernel");
  const auto fits = [&](std::size_t rows, const Share& share) {
    return page.HasRoomFor(rows, share, kWaitRows) &&
           (page.brevity() == 0 || share.fraction >= page.smallest());
  };
  std::size_t rows = 0;
  for (const Party& party : line.parties) {
    if (!fits(rows, party.share) || (!verbose && party.share.fraction < Page::kNegligible)) break;
    ++rows;
    const bool is_pool = party.link.kind != party_kind::kLock && !party.link.noun.empty();
    table.Part(
        party.share,
        fmt::format(
            "{}waits for {} in {}", party.link.guessed ? "probably " : "", ShortLabel(party.place),
            is_pool ? fmt::format("{}s", party.link.noun) : GroupLabel(report.GroupOf(party))));
  }
  for (const OperationShare& operation : line.waits_for) {
    if (!fits(rows++, operation.share)) break;
    table.Part(operation.share,
               "waits for " + page.KernelName(report, operation.name, PlaceTable::kIndent + 12));
  }
}

// The verdict can go below a line of the user's.
void PrintLibraryTopLine(const Report& report, const GroupReport& group, const LineShare& line,
                         PlaceTable& table) {
  const std::optional<Verdict>& verdict = report.verdict;
  if (!verdict || !verdict->in_library || verdict->caller != line.place ||
      verdict->chain.size() != 1 || verdict->chain[0].group != group.id)
    return;
  table.Part(verdict->top_line->total, "in " + ShortLabel(verdict->top_line->place));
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

void PrintUsage(Page& page, const Report& report, const GroupReport& group) {
  constexpr std::size_t kGrowthRows = 3;
  const UsageNote note = UsageNote::Of(report, group);
  if (note.usage == nullptr || !(note.is_notable || page.options().verbose) || page.brevity() >= 4)
    return;
  if (page.brevity() == 0) page.Blank();
  page.Paragraph(note.text, "  ", "  ");
  const auto shown = LinesToShow(page, note.usage->growth, kGrowthRows);
  if (shown.empty() || page.brevity() >= 2) return;
  PlaceTable table(page, report, shown, "of the growth");
  for (const LineShare* line : shown) table.Row(line->place, line->total, false);
}

void PrintTasks(Page& page, const Report& report) {
  constexpr std::size_t kTaskRows = 6;
  const auto shown = LinesToShow(page, report.tasks.lines, kTaskRows);
  if (shown.empty() || page.brevity() == Page::kMostBrevity) return;
  page.Blank();
  page.Row({{"asyncio tasks", Page::Style::kBold},
            {fmt::format(", {} on average", TwoDigits(report.tasks.mean_count))},
            {" (shares of their combined time)", Page::Style::kDim}});
  PlaceTable table(page, report, shown, "suspended at");
  for (const LineShare* line : shown) table.Row(line->place, line->total, MostlyCalls(*line));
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
      PrintHostLine(page, report, table, *line);
      PrintLibraryTopLine(report, group, *line, table);
      if (line->spread && (page.brevity() == 0 || !line->spread->differing.empty()))
        PrintSpread(names, *line->spread, table, page.options().verbose);
    }
    if (group.importing &&
        group.importing->fraction >= std::max(page.smallest(), kImportsWorthARow))
      table.Row({.function = std::string{kImport}}, *group.importing, false);
    if (left_out > 0 && page.brevity() == 0)
      table.Note(Plural(left_out, "colder line") + " not shown (-v)");
  }
  if (page.brevity() < Page::kMostBrevity) PrintRanges(page, group.ranges, "inside");
  PrintUsage(page, report, group);
}

// The largest line in itself, unless that is little of the largest one with its calls.
const LineShare* TopLineOf(const GroupReport& group) {
  const auto widest = std::ranges::find(group.lines, false, &LineShare::trunk);
  if (widest == group.lines.end()) return nullptr;
  const LineShare& deepest = *std::ranges::max_element(
      group.lines, {}, [](const LineShare& line) { return line.trunk ? 0 : line.self.fraction; });
  return !deepest.trunk && 4 * deepest.self.fraction > widest->total.fraction ? &deepest : &*widest;
}

// The groups that the verdict is about come first, and get their tables longest.
void PrintGroups(Page& page, const Report& report) {
  std::vector<const GroupReport*> groups = page.Groups(report);
  // Their work is shown as that of the lines that wait for it.
  if (!page.options().verbose && !page.options().idle)
    std::erase_if(groups, [](const GroupReport* group) { return group->is_inner; });
  std::size_t in_full = groups.size();
  if (page.brevity() > 0 && report.verdict) {
    const Verdict& verdict = *report.verdict;
    const auto rank = [&](const GroupReport* group) {
      if (group == &report.groups[verdict.group]) return 0;
      return !verdict.chain.empty() && verdict.chain.back().group == group->id ? 1 : 2;
    };
    std::ranges::stable_sort(groups, std::greater{}, &GroupReport::active_instants);
    std::ranges::stable_sort(groups, {}, rank);
    in_full = static_cast<std::size_t>(std::ranges::count_if(groups, [&](auto* group) {
      return rank(group) < (page.brevity() < Page::kMostBrevity ? 2 : 1);
    }));
  }
  for (const GroupReport* group : std::span{groups}.first(in_full))
    PrintGroup(page, report, *group);
  const std::span others = std::span{groups}.subspan(in_full);
  if (others.empty()) return;
  page.Blank();
  page.Row({{"Other threads, and the share of their time on their top line", Page::Style::kDim}});
  const std::size_t rows = std::min<std::size_t>(others.size(), page.brevity() < 4 ? 6 : 2);
  for (const GroupReport* group : others.first(rows)) {
    const LineShare* top = TopLineOf(*group);
    if (top == nullptr) continue;
    page.Row({{Page::ShareCell(top->total) + "   "},
              {GroupLabel(*group, 28) + ": ", Page::Style::kBold},
              {ShortLabel(top->place), Page::Style::kAccent},
              {"  " + std::string{Trim(report.SourceOf(top->place))}}});
  }
  page.LeftOutNote(others.size() - rows, "  ");
}

void PrintGpus(Page& page, const Report& report) {
  const std::size_t in_full = page.brevity() < 3 ? report.gpus.size() : 1;
  std::vector<const GpuReport*> gpus;
  gpus.reserve(report.gpus.size());
  for (const GpuReport& gpu : report.gpus) gpus.push_back(&gpu);
  if (in_full < gpus.size())
    std::ranges::stable_sort(gpus, std::greater{}, [](auto* gpu) { return gpu->busy.fraction; });
  std::vector<std::string> others;
  constexpr std::size_t kMostOthers = 7;
  for (std::size_t i = 0; i < std::min(gpus.size(), in_full + kMostOthers); ++i) {
    if (i < in_full) PrintGpu(page, report, *gpus[i]);
    if (i >= in_full)
      others.push_back(
          fmt::format("GPU {} busy {}", gpus[i]->gpu.id, Page::FormatShare(gpus[i]->busy)));
  }
  if (others.empty()) return;
  page.Blank();
  page.Flow(others);
  page.LeftOutNote(gpus.size() - in_full - others.size(), "  ");
}

std::string FormatScreen(const Report& report, const TextOptions& options, int brevity) {
  Page page(options, brevity);
  page.Headline(report);
  const std::vector<std::string> verdict = VerdictSentences(report);
  if (!verdict.empty() && options.verdict) {
    page.Blank();
    for (const std::string& sentence : verdict) page.Paragraph(sentence, "", "  ");
  }
  PrintGroups(page, report);
  PrintTasks(page, report);
  PrintGpus(page, report);
  if (brevity > 0) {
    page.Blank();
    page.Row({{"Callers, notes and smaller rows are left out to fit one screen (--top N, -v).",
               Page::Style::kDim}});
  }
  page.IdleNote(report);
  return page.Take();
}

}  // namespace

std::string FormatByLine(const Report& report, const TextOptions& options) {
  // A screen of 50 also has the warnings, which the terminal wraps, and a line on the saved file.
  std::int64_t rows = 48;
  for (const Warning& warning : report.warnings)
    rows -= static_cast<std::int64_t>((warning.code.size() + warning.message.size() + 12) /
                                      options.width) +
            1;
  rows = std::max<std::int64_t>(rows, 36);
  const bool any_length = options.verbose || options.top || options.idle;
  for (int brevity = 0;; ++brevity) {
    std::string text = FormatScreen(report, options, brevity);
    if (any_length || brevity == Page::kMostBrevity || std::ranges::count(text, '\n') <= rows)
      return text;
  }
}

}  // namespace stackpoll
