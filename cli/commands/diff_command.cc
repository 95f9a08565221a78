#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

#include "analysis/diff/diff.h"
#include "analysis/names/names.h"
#include "cli/commands/commands.h"
#include "cli/commands/profile_inputs.h"
#include "cli/commands/views.h"
#include "cli/terminal/console.h"
#include "report/json/json_format.h"

namespace stackpoll {

int RunDiff(const DiffOptions& options) {
  const ViewOptions& view = options.view;
  Dataset before = ReadProfiles({options.before}, view.selection);
  const Diff diff = Compare(std::move(before), ReadProfiles({options.after}, view.selection),
                            view.analysis, view.selection);
  const bool json = options.format == Format::kJson;
  const std::string text =
      json ? FormatJson(diff) : FormatDiff(diff, TextOptionsFor(view, STDOUT_FILENO));
  if (Print(STDOUT_FILENO, text, "stdout") && !json) PrintWarnings(diff.warnings);

  const DiffRow* rise = options.fail_above ? FindRiseAbove(diff, *options.fail_above) : nullptr;
  if (rise == nullptr) return 0;
  PrintMessage(fmt::format(
      "stackpoll: {} rose by at least {:.1f} points in {}, which is more than --fail-above allows",
      ShortLabel(rise->place), std::floor(1000 * rise->change.low) / 10, rise->group_label));
  return kExitRegression;
}

}  // namespace stackpoll
