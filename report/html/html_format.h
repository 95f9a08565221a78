#pragma once

#include <string>
#include <string_view>

#include "analysis/analysis.h"

namespace stackpoll {

// One page that needs nothing else. Its script counts the samples itself, to follow a selection.
std::string FormatHtml(const Analysis& analysis, bool with_idle);

// page.html with its styles and scripts, as the build has joined them.
std::string_view HtmlTemplate();

}  // namespace stackpoll
