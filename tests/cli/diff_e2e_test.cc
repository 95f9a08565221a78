// `stackpoll diff` on launched commands.
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class TimedDiff : public Workshop {
 protected:
  void Record(const std::string& output, const std::string& function, double seconds,
              int status = 0) const {
    WriteFile(Path("job.py"), "import sys, time\ndef " + function +
                                  "(): time.sleep(float(sys.argv[1]))\n" + function +
                                  "()\ntime.sleep(0.1)\nsys.exit(int(sys.argv[2]))\n");
    Stackpoll({"record", "-q", "-o", output, "--", "/usr/bin/python3", "job.py",
               std::to_string(seconds), std::to_string(status)});
  }

  Outcome Gate(const std::string& after) const {
    return Stackpoll({"diff", "base.db", after, "--fail-above", "5", "-f", "json"});
  }
};

TEST_F(TimedDiff, FailsASlowdownAndNothingElse) {
  Record("base.db", "hot", 0.6);
  Record("slower.db", "hot", 1.5);
  Record("faster.db", "hot", 0.1);
  Record("renamed.db", "warm", 0.6);
  Record("crashed.db", "hot", 0.1, 7);
  const Outcome slower = Gate("slower.db");
  EXPECT_EQ(slower.status, 3);
  EXPECT_THAT(slower.err, HasSubstr("the time rose by at least"));
  EXPECT_GT(Json::parse(slower.out)["time"]["low"], 1.5);
  EXPECT_EQ(Gate("faster.db").status, 0);
  EXPECT_EQ(Gate("renamed.db").status, 0);
  EXPECT_THAT(Gate("base.db").err, HasSubstr("the noise could hide a rise"));
  Words focused = {"diff", "base.db", "renamed.db", "--fail-above", "5", "--focus", "hot"};
  EXPECT_EQ(Stackpoll(focused).status, 1);
  focused.insert(focused.end(), {"--focus", "warm"});
  EXPECT_EQ(Stackpoll(focused).status, 0);
  const Outcome crashed = Gate("crashed.db");
  EXPECT_EQ(crashed.status, 1);
  EXPECT_THAT(crashed.err, HasSubstr("exited with 0 and with 7"));
}

// The wrapper is the leading program of the one run, and idle in the other.
TEST_F(TimedDiff, MatchesProcessesByTheirProgram) {
  const std::string job = "/usr/bin/python3 -c 'sum(range(30_000_000))'; true";
  Stackpoll({"record", "-q", "-o", "a.db", "--", "sh", "-c", job});
  Stackpoll({"record", "-q", "-o", "b.db", "--", "bash", "-c",
             "for ((i = 0; i < 50000; ++i)); do :; done; " + job});
  const Json diff = Json::parse(Stackpoll({"diff", "a.db", "b.db", "-f", "json"}).out);
  const Json& module = Named(diff["functions"], "file", "<string>");
  EXPECT_GT(Fraction(module["before"]), 0);
  EXPECT_GT(Fraction(module["after"]), 0);
}

TEST_F(TimedDiff, TakesFilesThatFollowEachOtherForRuns) {
  Shell("mkdir old new");
  for (const std::string name :
       {"old/1.db", "new/1.db", "old/2.db", "new/2.db", "old/3.db", "new/3.db"})
    Record(name, "hot", 0.05);
  const Json diff = Json::parse(Stackpoll({"diff", "old", "new", "-f", "json"}).out);
  EXPECT_EQ(diff["before"]["runs"], 3);
  EXPECT_THAT(Stackpoll({"diff", "old", "new"}).out, HasSubstr("spread"));
  const Json listed = Json::parse(Stackpoll({"diff", "old/1.db", "old/2.db", "old/3.db", "--vs",
                                             "new/1.db", "new/2.db", "new/3.db", "-f", "json"})
                                      .out);
  EXPECT_EQ(listed, diff);
  for (const auto& [arguments, cause] : std::vector<std::pair<Words, std::string>>{
           {{"diff", "old/1.db", "old/2.db", "new/1.db"}, "--vs"},
           {{"diff", "old"}, "no later profile"},
           {{"diff", "old", "new", "--before-rate", "5"}, "--after-rate"},
           {{"diff", "old", "new", "--before-rate", "0", "--after-rate", "5"},
            "--before-rate cannot be '0'"}}) {
    const Outcome refused = Stackpoll(arguments);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace stackpoll::test
