#pragma once

#include <string>

#include "profile/profile.h"

namespace stackpoll {

// Reads and checks a whole profile, and never changes the file. Throws Error if it is missing, is
// no profile, is damaged, or comes from a newer release.
Profile ReadProfile(const std::string& path);

// Whether `path` starts as a profile does.
bool LooksLikeProfile(const std::string& path);

}  // namespace stackpoll
