#pragma once

#include <string_view>

namespace stackpoll {

// What a warp does when CUPTI gives this reason. Empty for one that is not known.
std::string_view StallInWords(std::string_view reason);

}  // namespace stackpoll
