#include <fmt/format.h>

#include "analysis/names/names.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "report/text/text_views.h"

namespace stackpoll {

std::string FormatByThread(const Analysis& analysis, const TextOptions& options) {
  const Report& report = analysis.report();
  constexpr std::size_t kThreads = 32;
  Page page(options);
  page.Headline(report);
  std::vector<const GroupReport*> threads = page.Groups(report);
  std::ranges::stable_sort(threads, std::greater{}, [](const GroupReport* thread) {
    double active = 0;
    for (const auto& [name, share] : thread->states) {
      if (DescribeState(name).active) active += share.fraction;
    }
    return std::pair{thread->main, static_cast<double>(thread->thread_samples) * active};
  });
  const std::size_t shown = std::min(page.MostRows(kThreads), threads.size());
  for (const GroupReport* thread : std::span{threads}.first(shown)) {
    page.Blank();
    page.Row(
        {{thread->name, Page::Style::kBold},
         {fmt::format(", tid {}{}{}",
                      analysis.profile().threads[Index(analysis.group(thread->id).threads[0])].tid,
                      thread->main ? ", main" : "",
                      report.processes.size() > 1
                          ? ", " + ProcessNames(report, thread->processes).Of(thread->processes[0])
                          : "")},
         {fmt::format(" (shares of its {})", Plural(thread->samples, "sample")),
          Page::Style::kDim}});
    page.States(*thread);
    const auto top = std::ranges::max_element(
        thread->lines, {}, [](const LineShare& line) { return line.self.fraction; });
    if (top == thread->lines.end()) continue;
    page.Row({{"  most on "},
              {KeepEnd(ShortLabel(top->place), 30), Page::Style::kAccent},
              {fmt::format(" {}  {}", Page::FormatShare(top->self),
                           Trim(report.SourceOf(top->place)))}});
  }
  if (shown < threads.size()) {
    page.Blank();
    page.LeftOutNote(threads.size() - shown);
  }
  page.IdleNote(report);
  return page.Take();
}

}  // namespace stackpoll
