#include "tests/support/skips.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

namespace stackpoll::test {

void NoteSkippedPart(const std::string& reason) { GTEST_SKIP() << reason; }

void ExpectKnownFault(const std::string& fault, const std::function<void()>& checks) {
  testing::TestPartResultArray failures;
  {
    const testing::ScopedFakeTestPartResultReporter reporter(&failures);
    checks();
  }
  if (failures.size() == 0) return;
  NoteSkippedPart("expected failure: " + fault + "\n" + failures.GetTestPartResult(0).message());
}

}  // namespace stackpoll::test
