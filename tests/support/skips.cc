#include "tests/support/skips.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

namespace stackpoll::test {

void NoteSkippedPart(const std::string& reason) { GTEST_SKIP() << reason; }

}  // namespace stackpoll::test
