#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "base/text.h"
#include "report/names.h"
#include "report/terminal_text.h"
#include "report/text_views.h"

namespace stackpoll {
namespace {

using Style = Page::Style;

constexpr std::size_t kHostRows = 12;
constexpr std::size_t kKernelRows = 8;
constexpr std::size_t kRowsInKernel = 4;
constexpr std::size_t kWaitRows = 3;
constexpr std::size_t kUsefulSource = 22;  // Columns.

std::string_view StateLabel(std::string_view name) {
  if (name == state::kCpu) return "running";
  if (name == state::kGpuWait) return "waiting for GPU";
  if (name == state::kCudaApi) return "in CUDA calls";
  return name;
}

std::string Plural(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

class LineView {
 public:
  LineView(const Report& report, const TextOptions& options) : report_(report), page_(options) {}

  std::string Render() {
    page_.Headline(report_);
    std::int64_t idle_threads = 0;
    for (const GroupReport& group : report_.groups) {
      if (group.idle && !page_.options().idle) {
        idle_threads += group.threads;
      } else {
        Group(group);
      }
    }
    for (const GpuReport& gpu : report_.gpus) Gpu(gpu);
    if (idle_threads > 0) {
      page_.Blank();
      page_.Row({{Plural(idle_threads, "idle thread") + " not shown (--idle).", Style::kDim}});
    }
    return page_.Take();
  }

 private:
  void Group(const GroupReport& group) {
    page_.Blank();
    const std::string threads = group.threads > 1 ? ", " + Plural(group.threads, "thread") : "";
    page_.Row({{group.main ? "main thread" : group.name, Style::kBold},
               {threads + (group.idle ? ", idle" : "")},
               {group.threads > 1 ? " (shares of their combined time)" : "", Style::kDim}});
    std::vector<std::string> states;
    for (const auto& [name, share] : group.states) {
      if (share.fraction > 0)
        states.push_back(fmt::format("{} {}", StateLabel(name), Page::FormatShare(share)));
    }
    page_.Flow(states);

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
    StartTable(shown, "on the stack", "self");
    for (const LineShare* line : shown) HostLine(*line);
    if (left_out > 0) Note(Plural(left_out, "colder line") + " not shown (-v)");
    if (group.main) BestGain(shown);
  }

  template <typename Row>
  void StartTable(const std::vector<const Row*>& rows, std::string_view first,
                  std::string_view second) {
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
    page_.Row({{fmt::format("  {:<15}{:>9}  {:<{}}  {:<{}}source", first, second, "line",
                            place_width_, function_width_ > 0 ? "function" : "", function_width_),
                Style::kDim}});
  }

  static std::string Location(const Place& place) {
    return fmt::format("{}:{}", BaseName(place.file),
                       place.line > 0 ? std::to_string(place.line) : "?");
  }

  // Where there is no room for a column of functions, a name stands above each run of its lines.
  void PlaceRow(const Place& place, const Share& share, const Share& second) {
    const std::string function = page_.Name(FunctionOrOffset(place));
    std::vector<Page::Cell> cells = {{Page::ShareCell(share)},
                                     {" " + Page::PercentCell(second) + "  "}};
    if (place.file.empty()) {
      function_above_.clear();
      cells.push_back({function, Style::kAccent});
      return page_.Row(cells);
    }
    if (std::exchange(function_above_, function) != function && !function.empty() &&
        function_width_ == 0) {
      page_.Row({{std::string(kIndent, ' ') + "in " + function, Style::kDim}});
    }
    const auto source = report_.sources.find({place.file, place.line});
    cells.push_back(
        {PadRight(KeepEnd(Location(place), place_width_), place_width_ + 2), Style::kAccent});
    if (function_width_ > 0) cells.push_back({PadRight(function, function_width_)});
    cells.push_back({source != report_.sources.end() ? std::string{Trim(source->second)} : ""});
    page_.Row(cells);
  }

  void HostLine(const LineShare& line) {
    PlaceRow(line.place, line.total, line.self);
    if (page_.options().verbose) Spread(line.total);
    // Its callers wait for the same, which need not be said again for each of them.
    if (2 * line.self.fraction < line.total.fraction && !page_.options().verbose) return;
    std::size_t rows = 0;
    for (const auto& [name, share] : line.waits_for) {
      if (!page_.HasRoomFor(rows++, share, kWaitRows)) break;
      page_.Row({{Page::ShareCell(share), Style::kDim},
                 {std::string(kIndent - Page::kShareWidth, ' ') + "└ waits for " +
                  page_.KernelName(name)}});
    }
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

  void BestGain(const std::vector<const LineShare*>& lines) {
    const auto top = std::ranges::find_if(lines, [](const LineShare* line) {
      return line->total.high < 0.99 && !line->place.file.empty();
    });
    if (top == lines.end() || (*top)->total.low < 0.05) return;
    const Share& share = (*top)->total;
    page_.Blank();
    page_.Paragraph(fmt::format("Removing {} gains at most {:.2f}× [{:.2f}, {:.2f}].",
                                KeepEnd(Location((*top)->place), 40), 1 / (1 - share.fraction),
                                1 / (1 - share.low), 1 / (1 - share.high)),
                    "  ");
  }

  void Gpu(const GpuReport& gpu) {
    page_.Blank();
    page_.Row({{fmt::format("GPU {}", gpu.gpu.id), Style::kBold},
               {gpu.gpu.name.empty() ? "" : " (" + gpu.gpu.name + ")"}});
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
    if (!kernels.empty() || !gpu.copies.empty()) StartTable(lines, "of wall time", "of kernel");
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
        {{Page::ShareCell(share) + "  ", Style::kBold}, {page_.KernelName(name), Style::kBold}});
  }

  void Kernel(const KernelReport& kernel) {
    Operation(kernel.name, kernel.total);
    function_above_ = page_.Name(kernel.name);
    for (const KernelLine* line : HotLines(kernel)) {
      PlaceRow(line->place, line->total, line->in_kernel);
      if (!page_.options().verbose || line->stalls.empty()) continue;
      const NamedShare& stall = line->stalls.front();
      Note(fmt::format("└ {} in {} of its samples", stall.name, Page::FormatShare(stall.share)));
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

  static constexpr std::size_t kIndent = Page::kShareWidth + 9;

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
