#pragma once

#include "analysis/names/own_code.h"

namespace stackpoll {

// Processes are alike if they run one program, under one Python script or worker function, and
// their parents are alike.
struct ProcessKinds {
  std::vector<Id> of_process;      // Kinds are numbered as their first processes come.
  std::vector<std::string> names;  // Each is unique.
};

ProcessKinds SortProcesses(const Profile& profile, const OwnCode& own_code);

}  // namespace stackpoll
