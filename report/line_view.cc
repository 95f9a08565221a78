#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/text.h"
#include "report/names.h"
#include "report/terminal_text.h"
#include "report/text_views.h"
#include "report/verdict.h"

namespace stackpoll {
namespace {

constexpr std::size_t kHostRows = 12;
constexpr std::size_t kKernelRows = 8;
constexpr std::size_t kRowsInKernel = 4;
constexpr std::size_t kWaitRows = 3;
constexpr std::size_t kUsefulSource = 32;  // Columns.

class LineView {
 public:
  LineView(const Report& report, const TextOptions& options) : report_(report), page_(options) {}

  std::string Render() {
    page_.Headline(report_);
    const std::vector<std::string> verdict = VerdictSentences(report_);
    if (!verdict.empty() && page_.options().verdict) {
      page_.Blank();
      for (const std::string& sentence : verdict) page_.Paragraph(sentence, "", "  ");
    }
    for (const GroupReport* group : page_.Groups(report_)) Group(*group);
    for (const GpuReport& gpu : report_.gpus) Gpu(gpu);
    page_.IdleNote(report_);
    return page_.Take();
  }

 private:
  using Style = Page::Style;

  void Group(const GroupReport& group) {
    page_.Heading(group);
    page_.States(group);
    std::vector<const LineShare*> shown;
    std::int64_t left_out = 0;
    for (const LineShare& line : group.lines) {
      // Without lines, a chain of functions that only call each other says one thing many times.
      const bool repeats = !shown.empty() && !page_.options().verbose && line.place.file.empty() &&
                           line.self.fraction == 0 && line.total.hits == shown.back()->total.hits;
      if (line.trunk || repeats) continue;
      if (page_.HasRoomFor(shown.size(), line.total, kHostRows)) {
        shown.push_back(&line);
      } else {
        ++left_out;
      }
    }
    if (shown.empty()) return;
    StartTable(shown, "on the stack");
    for (const LineShare* line : shown) HostLine(*line);
    if (left_out > 0) Note(Plural(left_out, "colder line") + " not shown (-v)");
  }

  template <typename Row>
  void StartTable(const std::vector<const Row*>& rows, std::string_view title) {
    place_width_ = DisplayWidth("line");
    function_width_ = DisplayWidth("function") + 2;
    for (const Row* row : rows) {
      if (row->place.file.empty()) continue;
      place_width_ = std::max(place_width_, DisplayWidth(Location(row->place)));
      function_width_ =
          std::max(function_width_, DisplayWidth(page_.Name(row->place.function)) + 2);
    }
    if (!page_.options().verbose) place_width_ = std::min(place_width_, page_.options().width / 4);
    if (kIndent + place_width_ + function_width_ + 2 + kUsefulSource > page_.options().width) {
      function_width_ = 0;
    }
    function_above_.clear();
    page_.Blank();
    page_.Row({{fmt::format("  {:<{}}{:<{}}  {:<{}}source", title, kIndent - 2, "line",
                            place_width_, function_width_ > 0 ? "function" : "", function_width_),
                Style::kDim}});
  }

  // Where there is no room for a column of functions, a name stands above each run of its lines.
  void PlaceRow(const Place& place, const Share& share, bool calls) {
    const std::string function = page_.Name(FunctionOrOffset(place));
    std::vector<Page::Cell> cells = {{Page::ShareCell(share)},
                                     {calls ? " › " : "   ", Style::kDim}};
    if (place.file.empty()) {
      function_above_.clear();
      cells.push_back({function, Style::kAccent});
      return page_.Row(cells);
    }
    if (std::exchange(function_above_, function) != function && !function.empty() &&
        function_width_ == 0) {
      page_.Row({{std::string(kIndent, ' ') + "in " + function, Style::kDim}});
    }
    cells.push_back(
        {PadRight(KeepEnd(Location(place), place_width_), place_width_ + 2), Style::kAccent});
    if (function_width_ > 0) cells.push_back({PadRight(function, function_width_)});
    cells.push_back({std::string{Trim(report_.SourceOf(place))}});
    page_.Row(cells);
  }

  void HostLine(const LineShare& line) {
    const bool calls = 2 * line.self.fraction < line.total.fraction;
    PlaceRow(line.place, line.total, calls);
    const bool verbose = page_.options().verbose;
    if (verbose) Spread(line.total);
    const double smaller_part =
        std::min(line.self.fraction, line.total.fraction - line.self.fraction);
    if (smaller_part > (verbose ? 0 : 0.1 * line.total.fraction))
      Part(line.self, "on this line itself");
    // Its callers wait for the same, which need not be said again for each of them.
    if (calls && !verbose) return;
    for (std::size_t i = 0; i < line.waits_for.size(); ++i) {
      const auto& [name, share] = line.waits_for[i];
      if (!verbose && (i == kWaitRows || (i > 0 && share.fraction < Page::kNegligible))) break;
      Part(share, "waits for " + page_.KernelName(name));
    }
  }

  void Part(const Share& share, const std::string& what) {
    page_.Row({{Page::ShareCell(share), Style::kDim}, {"   └ " + what}});
  }

  void Spread(const Share& share) {
    // With several threads, hits and n are on different scales.
    const double sigma = std::sqrt(share.n * share.fraction * (1 - share.fraction));
    Note(fmt::format("└ {:.0f} of {:.0f} trials, standard deviation {:.2f}",
                     share.fraction * share.n, share.n, sigma));
  }

  void Note(const std::string& text) {
    page_.Row({{std::string(kIndent, ' ') + text, Style::kDim}});
  }

  void Gpu(const GpuReport& gpu) {
    page_.Heading(gpu.gpu);
    std::vector<std::string> totals = {"busy " + Page::FormatShare(gpu.busy)};
    if (gpu.unknown.fraction > 0) totals.push_back("unknown " + Page::FormatShare(gpu.unknown));
    page_.Flow(totals);

    std::vector<const KernelReport*> kernels;
    std::vector<const KernelLine*> lines;
    for (const KernelReport& kernel : gpu.kernels) {
      if (!page_.HasRoomFor(kernels.size(), kernel.total, kKernelRows)) break;
      kernels.push_back(&kernel);
      std::ranges::copy(HotLines(kernel), std::back_inserter(lines));
    }
    if (!kernels.empty() || !gpu.copies.empty()) StartTable(lines, "running");
    for (const KernelReport* kernel : kernels) Kernel(*kernel);
    if (kernels.size() < gpu.kernels.size()) {
      Note(Plural(std::ssize(gpu.kernels) - std::ssize(kernels), "colder kernel") +
           " not shown (-v)");
    }
    for (const auto& [name, share] : gpu.copies) Operation(name, share);
    SampleNotes(gpu);
  }

  std::vector<const KernelLine*> HotLines(const KernelReport& kernel) const {
    std::vector<const KernelLine*> lines;
    for (const KernelLine& line : kernel.lines) {
      if (line.place.file.empty() && line.place.function == kernel.name) continue;
      if (page_.HasRoomFor(lines.size(), line.total, kRowsInKernel)) lines.push_back(&line);
    }
    return lines;
  }

  void Operation(const std::string& name, const Share& share) {
    page_.Row(
        {{Page::ShareCell(share) + "   ", Style::kBold}, {page_.KernelName(name), Style::kBold}});
  }

  void Kernel(const KernelReport& kernel) {
    Operation(kernel.name, kernel.total);
    function_above_ = page_.Name(kernel.name);
    for (const KernelLine* line : HotLines(kernel)) {
      PlaceRow(line->place, line->total, false);
      page_.KernelLineNotes(*line, kIndent, 1);
    }
  }

  void SampleNotes(const GpuReport& gpu) {
    for (const auto& [name, share] : gpu.device_functions) {
      page_.Blank();
      page_.Paragraph(fmt::format("{} has {} of the PC samples. Its kernel cannot be told, so the "
                                  "lines above divide their kernels' time without it.",
                                  KeepStart(page_.Name(name), 60), Page::FormatShare(share)),
                      "  ");
    }
    if (gpu.dropped_samples + gpu.non_user_samples == 0) return;
    page_.Blank();
    page_.Paragraph(fmt::format("Of {} PC samples, {} were outside the program's kernels and {} "
                                "were dropped; they are in no line.",
                                gpu.pc_samples, gpu.non_user_samples, gpu.dropped_samples),
                    "  ");
  }

  static constexpr std::size_t kIndent = Page::kShareWidth + 3;

  const Report& report_;
  Page page_;
  std::size_t place_width_ = 0;
  std::size_t function_width_ = 0;
  std::string function_above_;
};

}  // namespace

std::string FormatByLine(const Report& report, const TextOptions& options) {
  return LineView(report, options).Render();
}

}  // namespace stackpoll
