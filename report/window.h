#pragma once

#include "profile/profile.h"

namespace stackpoll {

// Cuts a profile down to the instants from `from_ns` until before `to_ns`, which keep their times.
void KeepWindow(Profile& profile, std::int64_t from_ns, std::int64_t to_ns);

}  // namespace stackpoll
