#pragma once

#include <optional>
#include <string>

#include "profile/profile.h"

namespace stackpoll {

// Says what is wrong with a profile that the report could not safely index into.
std::optional<std::string> FindInconsistency(const Profile& profile);

}  // namespace stackpoll
