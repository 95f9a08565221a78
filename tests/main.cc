// As gtest_main, but skips every test if $STACKPOLL_SKIP gives a reason.
#include <gtest/gtest.h>

#include "base/files/files.h"
#include "tests/support/skips.h"

namespace {

class SkipOnRequest final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    if (const auto reason = stackpoll::Environment("STACKPOLL_SKIP")) {
      stackpoll::test::NoteSkippedPart(*reason);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new SkipOnRequest);
  return RUN_ALL_TESTS();
}
