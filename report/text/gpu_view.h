#pragma once

#include "report/text/page.h"

namespace stackpoll {

// A GPU's section of the report by line: what ran, who launched it, and who left it idle.
void PrintGpu(Page& page, const Report& report, const GpuReport& gpu);

}  // namespace stackpoll
