#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/own_code.h"

namespace stackpoll {

struct ThreadGroup {
  std::string name;  // Unique within its process, unless threads are split.
  std::string entry;
  Id process = 0;
  bool main = false;
  std::vector<Id> threads;
  std::set<Id> stacks;
};

// The main thread is a group, and comes first. The others group by name, less trailing digits, and
// by the function that they start in. The profiler's own threads are left out. With `split`, each
// thread is a group.
std::vector<ThreadGroup> GroupThreads(const Profile& profile, const OwnCode& own_code, bool split);

}  // namespace stackpoll
