#pragma once

#include <gmock/gmock.h>

#include "base/text.h"

namespace stackpoll::test {

// Test files are compiled together, so a using-declaration of one Contains in any of them would
// hide the other from the rest.
using stackpoll::Contains;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

}  // namespace stackpoll::test
