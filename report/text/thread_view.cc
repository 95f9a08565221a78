#include <fmt/format.h>

#include "analysis/names/names.h"
#include "analysis/views/thread_ranking.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "report/text/text_views.h"

namespace stackpoll {

std::string FormatByThread(const Report& report, const TextOptions& options) {
  constexpr std::size_t kThreads = 32;
  Page page(options);
  page.Headline(report);
  const std::vector<RankedThread> threads = RankThreads(report, options.idle);
  const std::size_t shown = std::min(page.MostRows(kThreads), threads.size());
  for (const auto& [thread, top, active_samples] : std::span{threads}.first(shown)) {
    page.Blank();
    page.Row(
        {{thread->name, Page::Style::kBold},
         {fmt::format(", tid {}{}{}", thread->tid, thread->main ? ", main" : "",
                      report.processes.size() > 1
                          ? ", " + ProcessNames(report, thread->processes).Of(thread->processes[0])
                          : "")},
         {fmt::format(" (shares of its {})", Plural(thread->samples, "sample")),
          Page::Style::kDim}});
    page.States(*thread);
    if (top == nullptr) continue;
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
