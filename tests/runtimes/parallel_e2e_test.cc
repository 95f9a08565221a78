// Real MPI, OpenMP and OpenCL: their waits, and a job's ranks as one report.
#include <fmt/format.h>

#include <filesystem>
#include <regex>

#include "base/files/files.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

constexpr const char* kRanksProgram = "tests/targets/parallel/ranks.c";
constexpr double kInstants =
    500 * (3 - 0.6);  // Of each rank, at the rate and times that are given.

class Parallel : public Workshop {
 protected:
  // Two ranks on this machine, through shared memory.
  static std::string MpiRun() {
    return "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 mpirun.openmpi -n 2 "
           "--oversubscribe --mca btl self,vader --mca pml ob1 ";
  }

  static std::string Record(const std::string& options) {
    return fmt::format("'{}' record {} -- ", Built("bin/stackpoll"), options);
  }

  void BuildRanks() const {
    Shell(fmt::format("mpicc.openmpi -O2 -g '{}' -o ranks", Source(kRanksProgram)));
  }

  static void ExpectThreeToOne(const Json& report) {
    const Json& verdict = report["verdict"];
    ASSERT_EQ(verdict["bound_by"], "imbalance") << verdict["text"];
    const auto rank_of = [&](const Json& one) {
      return report["processes"][one["process"].get<std::size_t>()]["rank"];
    };
    EXPECT_EQ(rank_of(verdict["imbalance"]["busiest"]), 0);
    EXPECT_EQ(rank_of(verdict["imbalance"]["idlest"]), 1);
    const Json& group = Named(report["groups"], "name", verdict["group"].get<std::string>());
    const Json& spread = RowAt(group["lines"], kRanksProgram, "The work")["spread"];
    EXPECT_EQ(spread["differing"].size(), 2);
    const Json& least = spread["lowest"]["share"];
    EXPECT_NEAR(Fraction(least) / Fraction(spread["highest"]["share"]), 1.0 / 3,
                FourSigma(1.0 / 3, kInstants));
    EXPECT_NEAR(StateShare(group, "mpi_wait"),
                LineShare(group["lines"], kRanksProgram, "The exchange"), 0.03);
    fmt::print("  {}\n", verdict["text"][0].get<std::string>());
  }
};

TEST_F(Parallel, AnImbalanceOfRanksIsDiagnosed) {
  SKIP_WITHOUT("mpirun.openmpi", "mpicc.openmpi");
  BuildRanks();
  const std::string printed = Shell(MpiRun() + Record("-r 500 -o run/%r.db") + "./ranks 5 2>&1");
  EXPECT_THAT(printed, HasSubstr("next: stackpoll report run/*.db"));
  EXPECT_EQ(printed.find("Saved"), printed.rfind("Saved")) << "only one rank prints";
  const Json report = ReportJson({"run/0.db", "run/1.db", "--from", "600ms", "--to", "3s"});
  ExpectThreeToOne(report);
  const Json& imbalance = report["verdict"]["imbalance"];
  EXPECT_NEAR(1 / imbalance["ratio"]["times"].get<double>(), 1.0 / 3,
              FourSigma(1.0 / 3, kInstants));
  EXPECT_THAT(Stackpoll({"report", "run"}).out,
              testing::ContainsRegex("Bound by imbalance: rank 0(.*\n)*.*in rank 1"));
}

TEST_F(Parallel, TheLauncherCanBeSampledInstead) {
  SKIP_WITHOUT("mpirun.openmpi", "mpicc.openmpi");
  BuildRanks();
  Shell(Record("-q -r 500") + "env " + MpiRun() + "./ranks 5");
  ExpectThreeToOne(ReportJson({"--from", "600ms", "--to", "3s"}));
}

TEST_F(Parallel, EqualRanksUnderMpichAreNotToldApart) {
  SKIP_WITHOUT("mpirun.mpich", "mpicc.mpich");
  Shell(fmt::format("mpicc.mpich -O2 -g '{}' -o ranks", Source(kRanksProgram)));
  Shell("UCX_TLS=self,sm mpirun.mpich -n 2 " + Record("-q") + "./ranks 15");
  const Json report = ReportJson({"stackpoll.0.db", "stackpoll.1.db", "--confidence", "0.9999"});
  EXPECT_EQ(report["verdict"]["bound_by"], "host");
  EXPECT_THAT(RowAt(MainGroup(report)["lines"], kRanksProgram, "The work")["spread"]["differing"],
              testing::IsEmpty());
}

TEST_F(Parallel, AgreesWithLammpsOwnBreakdown) {
  SKIP_WITHOUT("mpirun.openmpi", "lmp");
  const std::string log = Shell(MpiRun() + Record("-q -r 500 -o run/%r.db") + "lmp -log none -in " +
                                Source("tests/targets/parallel/melt.lammps"));
  const Json report = ReportJson({"run", "--focus", "Verlet::run"});
  const auto share = [&](const Words& functions) {
    double sum = 0;
    for (const Json& row : MainGroup(report)["functions"]) {
      const bool meant =
          row["function"].is_string() &&
          std::ranges::any_of(functions, [&](const std::string& name) {
            return row["function"].get<std::string>().starts_with("LAMMPS_NS::" + name + "(");
          });
      sum += meant ? Fraction(row["total"]) : 0;
    }
    return sum;
  };
  const double loop = share({"Verlet::run"});
  const std::map<std::string, Words> sections = {
      {"Pair", {"PairLJCut::compute"}},
      {"Neigh", {"Neighbor::build"}},
      {"Comm",
       {"CommBrick::forward_comm", "CommBrick::reverse_comm", "CommBrick::exchange",
        "CommBrick::borders", "Domain::pbc"}}};
  for (const auto& [section, functions] : sections) {
    std::smatch row;
    ASSERT_TRUE(std::regex_search(log, row, std::regex("\n" + section + " .*\\| *([0-9.]+)\n")))
        << log;
    const double theirs = std::stod(row[1]) / 100;
    const double ours = share(functions) / loop;
    fmt::print("  {}: {:.1f}%, and {:.1f}% by LAMMPS\n", section, 100 * ours, 100 * theirs);
    EXPECT_NEAR(ours, theirs, FourSigma(theirs, loop * report["samples"].get<double>())) << section;
  }
}

TEST_F(Parallel, OpenMpThreadsThatSpinOrSleepAtABarrierAreWaiting) {
  for (const char* compiler : {"gcc", "clang"}) {
    if (Child({"/bin/sh", "-c",
               fmt::format("{} -O2 -g -fopenmp '{}' -o '{}'", compiler,
                           Source("tests/targets/parallel/team.c"), Path("team"))})
            .Wait()
            .status != 0) {
      ASSERT_STRNE(compiler, "gcc");
      NoteSkippedPart("clang or its OpenMP runtime is not installed");
      continue;
    }
    for (const std::string policy : {"active", "passive"}) {
      SCOPED_TRACE(compiler + (" " + policy));
      const auto team = StartTarget(
          {Path("team")}, {.environment = {"OMP_WAIT_POLICY=" + policy, "OMP_PROC_BIND=true"}});
      const Json report = Attach(*team, {"-n", "1000", "-d", "2s"});
      const std::vector<double> worked = FinishUnharmed(*team);
      EXPECT_NEAR(StateShare(report["groups"][1], "openmp_wait"), 1 - worked.at(1),
                  FourSigma(0.75, 1000));
      EXPECT_GT(AwakeShare(MainGroup(report)), worked.at(0) - 0.1);
    }
    const Json busy = Attach(*StartTarget({Path("team"), "dynamic"}), {"-n", "200", "-d", "400ms"});
    EXPECT_GT(AwakeShare(MainGroup(busy)), 0.95) << compiler << ": sharing out is no wait";
  }
}

TEST_F(Parallel, EachWayOfWaitingForOpenClIsAWait) {
  if (!std::filesystem::exists("/etc/OpenCL/vendors/pocl.icd"))
    GTEST_SKIP() << "PoCL is not installed";
  Shell(fmt::format("cc -O2 -g '{}' -o queue -lOpenCL", Source("tests/targets/parallel/queue.c")));
  const auto target =
      StartTarget({Path("queue")},
                  {.environment = {"POCL_CACHE_DIR=" + Path("cache"), "OCL_ICD_VENDORS=pocl.icd"}});
  const Json report = Attach(*target, {"-n", "600", "-d", "3s"});
  const Json& main = MainGroup(report);
  EXPECT_GT(StateShare(main, "opencl_wait"), 0.95);
  for (const char* call : {"clFinish(", "clWaitForEvents(", "clEnqueueReadBuffer("}) {
    EXPECT_NEAR(LineShare(main["lines"], "tests/targets/parallel/queue.c", call), 1.0 / 3,
                FourSigma(1.0 / 3, 600));
  }
  for (const Json& group : report["groups"]) {
    EXPECT_EQ(group["states"].contains("opencl_wait"), group["main"])
        << "its own threads wait for work";
  }
}

}  // namespace
}  // namespace stackpoll::test
