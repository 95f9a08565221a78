#pragma once

#include "analysis/report.h"

namespace stackpoll {

// The part of a group's time that is charged to code with no line information.
double ShareWithoutLines(const GroupReport& group);

// Adds the warnings that follow from a report's own numbers.
void AddCaveats(Report& report, Grain grain);

}  // namespace stackpoll
