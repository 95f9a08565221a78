#pragma once

#include "report/text/page.h"

namespace stackpoll {

// What to call its busy share, given that it may have been busy for all of the unknown time. Empty
// if that leaves nothing worth saying.
std::string_view BusyLabel(const GpuReport& gpu);

// A GPU's section of the report by line: what ran, who launched it, and who left it idle.
void PrintGpu(Page& page, const Report& report, const GpuReport& gpu);

}  // namespace stackpoll
