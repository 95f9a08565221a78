#include "report/text/gpu_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/names/names.h"
#include "analysis/names/short_names.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "report/text/device_text.h"
#include "report/text/kernel_text.h"
#include "report/text/place_table.h"
#include "runtimes/pytorch.h"

namespace stackpoll {
namespace {

constexpr std::size_t kKernelRows = 8;
constexpr std::size_t kRowsInKernel = 4;
constexpr std::size_t kLauncherRows = 6;
constexpr std::size_t kStarvingRows = 3;
constexpr int kFewestNotes = 7;  // A step of brevity.

class GpuView {
 public:
  GpuView(Page& page, const Report& report, const GpuReport& gpu)
      : page_(page), report_(report), gpu_(gpu) {}

  void Print() {
    page_.Heading(report_, gpu_);
    std::vector<std::string> totals;
    if (const std::string_view busy = BusyLabel(gpu_); !busy.empty()) {
      totals.push_back(fmt::format("{} {}", busy, Page::FormatShare(gpu_.busy)));
    }
    if (gpu_.communication)
      totals.push_back("communicating " + Page::FormatShare(*gpu_.communication));
    if (gpu_.unknown.fraction > 0) totals.push_back("unknown " + Page::FormatShare(gpu_.unknown));
    for (const auto& [name, share] : DeviceShares(gpu_)) {
      if (page_.brevity() < kFewestNotes || !gpu_.is_traced())
        totals.push_back(name + " " + Page::FormatShare(share));
    }
    if (page_.brevity() < 2 || !gpu_.is_traced()) {
      std::ranges::copy(DeviceFacts(gpu_), std::back_inserter(totals));
    } else if (page_.brevity() < kFewestNotes && IsHeldBack(gpu_)) {
      totals.push_back(DescribeClock(*gpu_.device));
    }
    page_.Flow(totals);
    for (const std::string& note : DeviceNotes(report_, gpu_)) page_.Paragraph(note, "  ");
    Running();
    Faults();
    if (page_.brevity() == 0) SampleNotes();
    if (page_.brevity() < Page::kMostBrevity || !HasFaults()) LaunchedBy();
    if (page_.brevity() < kFewestNotes) PrintRanges(page_, gpu_.launchers.ranges, "launched in");
    StarvedBy();
  }

 private:
  void Running() {
    std::vector<const KernelReport*> kernels;
    std::vector<const KernelLine*> lines;
    // An operator stands for its kernels, which are many and have names that say little.
    const bool by_operator = !page_.options().verbose && !page_.options().top;
    std::vector<const NamedShare*> operators;
    for (const NamedShare& one : gpu_.launchers.torch.operators) {
      if (by_operator && std::ranges::count(gpu_.kernels, one.name, &KernelReport::op) > 0)
        operators.push_back(&one);
    }
    std::size_t others = 0;
    for (const KernelReport& kernel : gpu_.kernels) {
      if (by_operator && !kernel.op.empty()) continue;
      ++others;
      const auto larger = static_cast<std::size_t>(std::ranges::count_if(
          operators, [&](auto* one) { return one->share.fraction > kernel.total.fraction; }));
      if (!page_.HasRoomFor(kernels.size() + larger, kernel.total, kKernelRows)) continue;
      kernels.push_back(&kernel);
      std::ranges::copy(HotLines(kernel), std::back_inserter(lines));
    }
    if (kernels.empty() && operators.empty() && gpu_.copies.empty()) return;
    PlaceTable table(page_, report_, lines, "running");
    const bool copies_lead =
        !gpu_.copies.empty() && 2 * gpu_.copies[0].share.fraction > gpu_.busy.fraction;
    if (copies_lead) Copies(table);
    std::size_t rows = 0;
    auto next = operators.begin();
    const auto operators_above = [&](double fraction) {
      for (; next != operators.end() && (*next)->share.fraction > fraction &&
             page_.HasRoomFor(rows, (*next)->share, kKernelRows);
           ++next, ++rows) {
        OperatorRow(**next, ShowsLimit(rows + 1));
      }
    };
    for (const KernelReport* kernel : kernels) {
      operators_above(kernel->total.fraction);
      ++rows;
      table.Operation(kernel->name, kernel->total, kernel->communication, LaunchRemark(*kernel));
      if (ShowsLimit(rows))
        page_.KernelNotes(*kernel, PlaceTable::kIndent, page_.options().verbose);
      for (const KernelLine* line : HotLines(*kernel)) {
        if (line->moved > 0) {
          table.Row(line->place, Product(kernel->total, *line->caused), false);
          table.Note(fmt::format("└ with the stalls of the lines that {}wait for it",
                                 line->is_one_of_several ? "may " : ""));
          if (!page_.options().verbose) continue;
        }
        table.Row(line->place, line->total, false);
        if (page_.brevity() == 0 ||
            (line == lines.front() && page_.brevity() < kFewestNotes && kernel->shapes.empty()))
          page_.KernelLineNotes(*line, PlaceTable::kIndent, 1);
      }
    }
    operators_above(0);
    if (kernels.size() < others && page_.brevity() == 0) {
      table.Note(Plural(static_cast<std::int64_t>(others - kernels.size()), "colder kernel") +
                 " not shown (-v)");
    }
    if (next != operators.end() && page_.brevity() == 0)
      table.Note(Plural(operators.end() - next, "colder operator") + " not shown (--by operator)");
    if (!copies_lead) Copies(table);
  }

  void Copies(PlaceTable& table) {
    for (const CopyReport& copy : gpu_.copies) {
      if (page_.brevity() > 0 && copy.share.fraction < page_.smallest()) continue;
      table.Operation(copy.name, copy.share);
      if (!page_.options().verbose && copy.share.fraction < Page::kNegligible) continue;
      for (const auto& [memory, share] : copy.by_memory) table.Part(share, memory + " memory");
    }
  }

  // A starved GPU is not slow because of its kernels.
  bool ShowsLimit(std::size_t row) const {
    const bool starved = report_.verdict && report_.verdict->starved_gpu;
    return page_.brevity() == 0 ||
           (!starved && (page_.brevity() < 3 || (row <= 3 && page_.brevity() < kFewestNotes)));
  }

  bool HasFaults() const {
    return std::ranges::any_of(gpu_.kernels, [](auto& kernel) { return !kernel.findings.empty(); });
  }

  // They are what the reader has come for, so they stay when the tables shrink.
  void Faults() {
    constexpr std::size_t kMostFaults = 8;
    const bool starved = report_.verdict && report_.verdict->starved_gpu;
    const std::size_t most = page_.MostRows(starved && page_.brevity() > 0 ? 1 : kMostFaults);
    std::size_t rows = 0;
    for (const KernelReport& kernel : gpu_.kernels) {
      for (const KernelFinding& finding : kernel.findings) {
        if (rows == 0 && page_.brevity() == 0) page_.Blank();
        if (rows == 0) page_.Row({{"  to change in kernels", Page::Style::kDim}});
        if (++rows > most) continue;
        const std::string place =
            finding.place.has_source() ? ", " + KeepEnd(Location(finding.place), 30) : "";
        page_.Paragraph(fmt::format("{}{}: {}", KeepEnds(kernel.label, 30), place,
                                    DescribeFault(kernel, finding)),
                        "  ", "  ");
      }
    }
    page_.LeftOutNote(rows - std::min(rows, most), "  ");
    if (rows == 0 || starved || page_.brevity() == 0) return;
    std::vector<std::string> sound;
    for (const KernelReport& kernel : gpu_.kernels) {
      if (!kernel.shapes.empty() && kernel.shapes[0].at_limit && kernel.shapes[0].part > 0.5)
        sound.push_back(KeepEnds(kernel.label, 30));
    }
    if (!sound.empty())
      page_.Row({{fmt::format("  At the hardware's limit already: {}.", fmt::join(sound, ", "))}});
  }

  void OperatorRow(const NamedShare& row, bool with_limit) {
    const auto count = std::ranges::count(gpu_.kernels, row.name, &KernelReport::op);
    const KernelReport& kernel = *std::ranges::find(gpu_.kernels, row.name, &KernelReport::op);
    std::string_view largest = kernel.label;
    TakeUntil(largest, ' ');
    page_.Row(
        {{Page::ShareCell(row.share) + "   " + row.name, Page::Style::kBold},
         {fmt::format("  {}", count > 1 ? Plural(count, "kernel") : largest), Page::Style::kDim}});
    const std::string limit =
        with_limit && !kernel.shapes.empty() ? DescribeLimit(kernel.shapes[0]) : "";
    if (limit.empty()) return;
    page_.Paragraph(fmt::format("└ {}{}", count > 1 ? "the largest is " : "", limit),
                    std::string(PlaceTable::kIndent, ' '), "  ");
  }

  std::vector<const KernelLine*> HotLines(const KernelReport& kernel) const {
    std::vector<const KernelLine*> lines;
    std::vector<const KernelLine*> by_cost;
    by_cost.reserve(kernel.lines.size());
    for (const KernelLine& line : kernel.lines) by_cost.push_back(&line);
    const auto cost = [&](const KernelLine* line) {
      return line->in_kernel.fraction +
             (page_.options().verbose ? std::max(line->moved, 0.0) : line->moved);
    };
    std::ranges::stable_sort(by_cost, std::greater{}, cost);
    for (const KernelLine* line : by_cost) {
      if (line->is_kernel || (IsGeneratedByTorch(line->place.file) && !page_.options().verbose))
        continue;
      if (page_.HasRoomFor(lines.size(), {cost(line) * kernel.total.fraction}, kRowsInKernel))
        lines.push_back(line);
    }
    return lines;
  }

  void SampleNotes() {
    for (const std::string& note : PcSampleNotes(gpu_)) {
      page_.Blank();
      page_.Paragraph(note, "  ");
    }
  }

  void LaunchedBy() {
    const Launchers& launchers = gpu_.launchers;
    const auto lines = LinesToShow(page_, launchers.lines, kLauncherRows);
    if (lines.empty() && launchers.library.fraction < Page::kNegligible) return;
    PlaceTable table(page_, report_, lines, "launched by");
    for (const LaunchLine* line : lines) table.Row(line->place, line->total, MostlyCalls(*line));
    for (const auto& [label, share] : LaunchersWithoutLine(launchers)) {
      if (share.fraction < page_.smallest()) continue;
      page_.Row({{Page::ShareCell(share) + "   " + label, Page::Style::kDim}});
    }
  }

  void StarvedBy() {
    if (!gpu_.starved_by || (!gpu_.starved && !page_.options().verbose)) return;
    for (const Starvation& starvation : *gpu_.starved_by) {
      const GroupReport& group = report_.groups[starvation.group];
      const auto lines = LinesToShow(page_, starvation.lines, kStarvingRows);
      if (lines.empty() || !(starvation.feeds_gpu || page_.options().verbose)) continue;
      const bool sets_pace = report_.verdict && report_.verdict->group == starvation.group;
      if (page_.brevity() > 0 && (!sets_pace || lines[0]->total.fraction < page_.smallest()))
        continue;
      // A runtime's thread, such as autograd's, only waits then.
      if (!sets_pace && !lines[0]->place.has_source() && !page_.options().verbose) continue;
      PlaceTable table(page_, report_, lines, "idle during");
      if (!sets_pace && gpu_.starved_by->size() > 1)
        table.Note(
            fmt::format("lines of {}, as shares of its time", KeepStart(GroupLabel(group), 30)));
      for (const LineShare* line : lines) table.Row(line->place, line->total, MostlyCalls(*line));
    }
  }

  Page& page_;
  const Report& report_;
  const GpuReport& gpu_;
};

}  // namespace

std::string_view BusyLabel(const GpuReport& gpu) {
  if (gpu.unknown.fraction < Page::kNegligible) return "busy";
  return gpu.busy.fraction >= Page::kNegligible ? "busy at least" : "";
}

std::vector<std::string> PcSampleNotes(const GpuReport& gpu) {
  std::vector<std::string> notes;
  notes.reserve(gpu.device_functions.size() + 1);
  for (const auto& [name, share] : gpu.device_functions) {
    notes.push_back(
        fmt::format("{} has {} of the PC samples. Its kernel is unknown, so the "
                    "lines above divide their kernels' time without it.",
                    KeepStart(DisplayName(name), 60), Page::FormatShare(share)));
  }
  if (gpu.dropped_samples + gpu.non_user_samples == 0) return notes;
  notes.push_back(
      fmt::format("Of {} PC samples, {} were outside the program's kernels and {} "
                  "were dropped; they are in no line.",
                  gpu.pc_samples, gpu.non_user_samples, gpu.dropped_samples));
  return notes;
}

std::vector<NamedShare> LaunchersWithoutLine(const Launchers& launchers) {
  return {{"a library's own thread (--all-frames)", launchers.library},
          {"an unknown line", launchers.unknown}};
}

void PrintGpu(Page& page, const Report& report, const GpuReport& gpu) {
  GpuView(page, report, gpu).Print();
}

}  // namespace stackpoll
