// Which cores stackpoll uses when a launcher has bound it to its rank's.
#include <fmt/format.h>

#include "base/files/files.h"
#include "process/procfs.h"
#include "tests/support/cores.h"
#include "tests/support/engines.h"

namespace stackpoll::test {
namespace {

std::string CoresIn(const std::string& status_path) {
  return std::string{StatusField(ReadFile(status_path).value_or(""), "Cpus_allowed_list")};
}

std::string CoresOf(pid_t tid) { return CoresIn(fmt::format("/proc/{}/status", tid)); }

unsigned RanksCore() { return AllowedCores().back(); }

ChildOptions AsABoundRank() {
  return {.environment = {"PMI_RANK=1", "PMI_SIZE=2"},
          .before_exec = [core = RanksCore()] { BindTo({core}); }};
}

using RankCores = EndToEnd;

TEST_F(RankCores, AreKeptByTheCommandAndLeftByTheSampler) {
  const Outcome outcome = Stackpoll(
      {"record", "--", "/bin/sh", "-c", "cp /proc/$PPID/status ours; cp /proc/$$/status theirs"},
      AsABoundRank());
  ASSERT_EQ(outcome.status, 0);
  EXPECT_EQ(CoresIn(Path("theirs")), std::to_string(RanksCore()));
  EXPECT_EQ(CoresIn(Path("ours")), CoresOf(getpid()));
}

}  // namespace
}  // namespace stackpoll::test
