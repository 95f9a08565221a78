// From the options of a command to the text that they ask for.
#pragma once

#include <memory>
#include <string>

#include "analysis/analysis.h"
#include "cli/options/options.h"
#include "report/text/page.h"

namespace stackpoll {

std::unique_ptr<Analysis> AnalyzeFor(Dataset profile, const ViewOptions& view);

// Laid out for `fd`.
TextOptions TextOptionsFor(const ViewOptions& view, int fd);

// `analysis` is from AnalyzeFor() with the same view.
std::string RenderText(const Analysis& analysis, const ViewOptions& view, int fd);

}  // namespace stackpoll
