#include "profile/warning.h"

#include <gmock/gmock.h>

#include <regex>
#include <set>

#include "base/files/files.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

TEST(KnownWarnings, AreThoseThatTheManualExplains) {
  const std::string manual = ReadFile(Source("docs/troubleshooting.md")).value();
  const std::regex heading(R"(warning \(([a-z-]+)\))");
  std::set<std::string> explained;
  for (std::sregex_iterator at(manual.begin(), manual.end(), heading), end; at != end; ++at) {
    explained.insert((*at)[1]);
  }
  EXPECT_THAT(explained, testing::UnorderedElementsAreArray(kWarningCodes));
}

}  // namespace
}  // namespace stackpoll::test
