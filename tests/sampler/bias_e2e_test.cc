// Shares are right, and intervals mean what they say. With STACKPOLL_STUDY set, these tests take as
// many samples as docs/benchmarks.md states, and print its figures; scripts/study does that.
#include <fmt/format.h>

#include <csignal>
#include <cstring>
#include <future>
#include <thread>

#include "analysis/analysis.h"
#include "base/files/files.h"
#include "profile/reader.h"
#include "sampler/priority.h"
#include "tests/sampler/phases.h"
#include "tests/sampler/run_start.h"
#include "tests/support/cores.h"
#include "tests/support/engines.h"
#include "tests/targets/phase_log.h"

namespace stackpoll::test {
namespace {

void KeepToOneCore() { BindTo({AllowedCores().front()}); }

double CountUncertain(const Profile& profile) {
  double count = 0;
  for (const SampleRow& run : profile.samples)
    count += run.uncertain ? static_cast<double>(run.count) : 0;
  return count;
}

// Of a 95% interval.
double WilsonWidth(double share, double n) {
  constexpr double kZ = 1.96;
  return 2 * kZ * std::sqrt(n * share * (1 - share) + kZ * kZ / 4) / (n + kZ * kZ);
}

// What the target says of itself. An interval speaks of its own stretch of time, in which the
// shares are not the usual ones if the machine has stalled.
class PhaseLog {
 public:
  PhaseLog(const std::string& path, const RunRow& run) : start_ns_(MonotonicStartNs(run)) {
    const std::string bytes = ReadFile(path).value();
    phases_.resize(bytes.size() / sizeof(LoggedPhase));
    std::memcpy(phases_.data(), bytes.data(), bytes.size());
  }

  // Between two times of the profile.
  double FirstPhaseShare(std::int64_t from_ns, std::int64_t to_ns) const {
    std::int64_t first = 0;
    std::int64_t all = 0;
    for (const LoggedPhase& phase : phases_) {
      const std::int64_t overlap =
          std::min(phase.end_ns - start_ns_, to_ns) - std::max(phase.begin_ns - start_ns_, from_ns);
      all += std::max<std::int64_t>(overlap, 0);
      first += overlap > 0 && phase.phase == 0 ? overlap : 0;
    }
    return static_cast<double>(first) / static_cast<double>(all);
  }

 private:
  std::int64_t start_ns_;
  std::vector<LoggedPhase> phases_;
};

// Cuts a profile into consecutive ones.
class Windows {
 public:
  explicit Windows(Profile whole) : whole_(std::move(whole)) {
    window_ = {.run = {.finished = true},
               .processes = whole_.processes,
               .frames = whole_.frames,
               .stacks = whole_.stacks};
  }

  const Profile& Next(Id count) {
    const Id first = std::exchange(end_, end_ + count);
    std::erase_if(runs_,
                  [&](const SampleRow& run) { return run.first_instant + run.count <= first; });
    for (; next_ < whole_.samples.size() && whole_.samples[next_].first_instant < end_; ++next_) {
      runs_.push_back(whole_.samples[next_]);
    }
    window_.instants.assign(whole_.instants.begin() + first, whole_.instants.begin() + end_);
    window_.run.missed = 0;
    for (const InstantRow& instant : window_.instants) window_.run.missed += instant.missed;
    window_.samples = runs_;
    window_.threads.clear();
    std::map<Id, Id> threads;
    for (SampleRow& run : window_.samples) {
      const Id end = std::min(run.first_instant + run.count, end_) - first;
      run.first_instant = std::max<Id>(run.first_instant - first, 0);
      run.count = end - run.first_instant;
      const auto [entry, is_new] = threads.try_emplace(run.thread, std::ssize(threads));
      if (is_new)
        window_.threads.emplace_back(whole_.threads[Index(run.thread)]).id = entry->second;
      run.thread = entry->second;
      run.party.reset();
    }
    return window_;
  }

 private:
  Profile whole_;
  Profile window_;
  std::vector<SampleRow> runs_;
  std::size_t next_ = 0;
  Id end_ = 0;
};

class Unbiased : public OnEachEngine {
 protected:
  // Returns the shares that the target has timed for itself.
  std::vector<double> Record(const std::string& program, std::int64_t samples, int rate,
                             const ChildOptions& options = {}) {
    const auto target = StartTarget({"cycles", program}, options);
    const auto profiler = StartStackpoll(
        {target->pid_text(), "-q", "-n", std::to_string(samples), "-r", std::to_string(rate)},
        options);
    Eventually([&] { return std::filesystem::exists(Path("stackpoll.db")); });
    target->Signal(SIGUSR1);
    EXPECT_EQ(profiler->Wait(std::chrono::minutes(30)).status, 0);
    return FinishUnharmed(*target);
  }

  bool HasRealTimePriority() const {
    return setting() == Setting::kPtrace &&
           std::async(std::launch::async, [] { return PunctualThread().real_time(); }).get();
  }

  void ExpectRightShares(const std::string& program, bool idle_core,
                         int samples = IsStudy() ? 20'000 : 2000, int rate = 1000) {
    SCOPED_TRACE(program);
    std::filesystem::remove(Path("stackpoll.db"));
    const std::vector<double> truth =
        Record(program, samples, rate, {.before_exec = idle_core ? nullptr : KeepToOneCore});
    const Json report = ReportJson();
    const bool warned = std::ranges::count(WarningCodes(report), "late-samples") > 0;
    const double missed = report["missed"];
    const double doubt =
        (CountUncertain(ReadProfile(Path("stackpoll.db"))) + missed) / (samples + missed);
    std::string errors;
    for (std::size_t i = 0; i < kPhases.size(); ++i) {
      const Json& share = PhaseShare(report, i);
      const double error = Fraction(share) - truth.at(i);
      errors += fmt::format(",{:+.2f}", 100 * error);
      const double chance = FourSigma(truth[i], samples);
      if (idle_core || !UsesPtrace() || HasRealTimePriority()) {
        EXPECT_LE(std::abs(error), chance) << kPhases[i];
      } else {
        ExpectToHold(share, truth[i], samples);
      }
    }
    if (setting() == Setting::kPerf) {
      EXPECT_LT(doubt, 0.1) << "this engine is to need no core on time";
    }
    fmt::print("bias,{},{},{}{},{:.2f},{}\n", program, NameOf(setting()),
               idle_core ? "idle core" : "no idle core", errors, 100 * doubt, warned);
  }

  // Stretches of the schedule that do not overlap are independent, so one recording serves.
  //
  // Intervals can cover by being too wide, which takes a study's thousands to show by counting. So
  // their width is held to the binomial's too, for `worth` independent trials an instant.
  void ExpectCoverage(const std::string& program, int period_us, bool in_batches = false,
                      double worth = 1) {
    const int intervals = IsStudy() ? 2000 : 150;
    const Id smallest = IsStudy() ? 50 : 30;
    // Of many sizes, since the coverage of a count swings with n.
    const auto size_of = [&](int i) { return smallest + i % (smallest / 2); };
    Id samples = 0;
    for (int i = 0; i < intervals; ++i) samples += size_of(i);
    std::filesystem::remove(Path("stackpoll.db"));
    std::filesystem::remove(Path("phases"));
    Record(program, samples, in_batches ? 1000 : 2000,
           {.environment = {fmt::format("PERIOD_US={}", period_us), "PHASE_LOG=" + Path("phases")},
            .before_exec = in_batches ? KeepToOneCore : nullptr});

    Profile whole = ReadProfile(Path("stackpoll.db"));
    const PhaseLog log(Path("phases"), whole.run);
    Windows windows(std::move(whole));
    std::int64_t end_ns = 0;
    double covered = 0;
    double widened = 0;
    std::vector<double> widths;
    for (int i = 0; i < intervals; ++i) {
      const Profile& window = windows.Next(size_of(i));
      const std::int64_t begin_ns = std::exchange(end_ns, window.instants.back().time_ns);
      const double truth = log.FirstPhaseShare(begin_ns, end_ns);
      const Report report = Analyze(window, {});
      const Share share = FirstPhase(report, program == "busy");
      covered += share.low <= truth && truth <= share.high ? 1 : 0;
      widened += HasWarning(report.warnings, "late-samples") ? 1 : 0;
      widths.push_back((share.high - share.low) /
                       WilsonWidth(truth, worth * static_cast<double>(size_of(i))));
    }
    // Coverage swings around 95% with n and the share, by up to two points at these sizes.
    EXPECT_GE(covered / intervals, 0.93 - FourSigma(0.93, intervals)) << program;
    // A normal interval that is a tenth too wide covers 97%, and one a tenth too narrow 92%.
    std::ranges::sort(widths);
    EXPECT_NEAR(widths[widths.size() / 2], 1, 0.1) << program;
    fmt::print("coverage,{},{},{},{:.2f},{:.2f}\n", program, period_us,
               in_batches ? "batches" : NameOf(setting()), 100 * covered / intervals,
               100 * widened / intervals);
  }

 private:
  static Share FirstPhase(const Report& report, bool on_main_thread) {
    const auto group = std::ranges::max_element(report.groups, {}, [&](const GroupReport& g) {
      return g.main == on_main_thread ? g.thread_samples : 0;
    });
    // Each worker has an instance of the template for its own lambda, and the hot one comes first.
    for (const auto& function : group->functions) {
      if (function.function.starts_with(kPhases[0])) return function.total;
    }
    return Estimator(report.confidence, IntervalMethod::kWilson).OfInstants(0, group->samples);
  }
};
INSTANTIATE_ON_EACH_ENGINE(Unbiased);

constexpr std::array kRhythms = {"locked_1ms", "locked_10ms", "system_calls", "two_sleeps"};

TEST_P(Unbiased, WithAnIdleCore) {
  for (const char* program : kRhythms) ExpectRightShares(program, true);
}

TEST_P(Unbiased, WithNoIdleCore) {
  for (const char* program : kRhythms) ExpectRightShares(program, false);
}

TEST_P(Unbiased, WithThreadsThatLiveBriefly) { ExpectRightShares("short_lives", true); }

// With a stop, the work just before each call seems to be in it.
TEST_P(Unbiased, WithCallsEveryFewMicroseconds) {
  if (!UsesPtrace()) return ExpectRightShares("quick_calls", true);
  const std::vector<double> truth = Record("quick_calls", 2000, 1000);
  const Json report = ReportJson();
  for (std::size_t i = 0; i < kPhases.size(); ++i)
    ExpectToHold(PhaseShare(report, i), truth[i], 2000);
}

// The perf engine's timers slow down at a low rate, while this program's switches keep coming.
TEST_P(Unbiased, AtALowRate) {
  if (setting() != Setting::kPerf) GTEST_SKIP() << "only the perf engine has timers";
  ExpectRightShares("locked_1ms", true, 600, 50);
}

// Instants are then served in batches, between which the timers keep their periods.
TEST_P(Unbiased, InBatchesAtALowRate) {
  if (setting() != Setting::kPerf) GTEST_SKIP() << "only the perf engine has timers";
  ExpectRightShares("locked_10ms", false, 600, 90);
}

TEST_P(Unbiased, InBatchesWithASmallRing) {
  if (setting() != Setting::kPerf) GTEST_SKIP() << "only the perf engine has timers";
  set_manner({.engine = "perf", .real_time = false, .large_rings = false});
  ExpectRightShares("locked_10ms", false, 1500, 300);
}

TEST_P(Unbiased, IntervalsCoverOneThread) {
  ExpectCoverage("busy", 2000);
  if (!IsStudy()) return;
  ExpectCoverage("busy", 200);
  ExpectCoverage("busy", 5000);
}

TEST_P(Unbiased, IntervalsCoverInBatches) {
  if (setting() != Setting::kPerf) GTEST_SKIP() << "only the perf engine has timers";
  ExpectCoverage("busy", 2000, true);
  if (!IsStudy()) return;
  ExpectCoverage("busy", 200, true);
  ExpectCoverage("busy", 5000, true);
}

TEST_P(Unbiased, IntervalsCoverThreadsInLockStep) { ExpectCoverage("lock_step", 5000); }

// Three instants in four have one thread, and the fourth has eight. By Kish's formula, an instant
// is then worth mean(m)² / mean(m²) trials.
TEST_P(Unbiased, IntervalsCoverAPoolThatBursts) {
  ExpectCoverage("bursts", 10'000, false, 2.75 * 2.75 / 16.75);
}

TEST_P(Unbiased, TooManyThreadsForTheRateAreReported) {
  const auto target = StartTarget({"lives", "crowds"});
  const Json report = Attach(*target, {"-d", "1", "-r", "10000"});
  EXPECT_THAT(WarningCodes(report), testing::Contains("late-samples"));
  const Json& blocked = MainGroup(report)["states"]["blocked"];
  EXPECT_GT(blocked["high"].get<double>() - blocked["low"].get<double>(), 0.1);
}

}  // namespace
}  // namespace stackpoll::test
