// The verdict on jobs that are slow for a known reason, and the gain that their fixes bring.
#include <fmt/format.h>

#include <fstream>

#include "tests/gpu/hardware/real_gpu.h"
#include "tests/support/jobs.h"

namespace stackpoll::test {
namespace {

class Verdicts : public RealGpu, public testing::WithParamInterface<KnownJob> {
 protected:
  // The rest of the line of a job's output that has `start`.
  static std::string Answer(const Child& job, const std::string& start) {
    job.AwaitOutput(start);
    std::string out;
    Eventually([&] { return (out = job.AwaitOutput(start)).ends_with('\n'); });
    std::string_view rest = std::string_view{out}.substr(out.find(start) + start.size());
    return std::string{TakeUntil(rest, '\n')};
  }

  static std::unique_ptr<Child> StartExample(const char* workers) {
    return std::make_unique<Child>(
        Words{Which("python3"), Source("examples/train_images.py"), workers});
  }

  // Its first steps are slow.
  static double PaceOfExample(const Child& example) {
    example.AwaitOutput("step 30:");
    const std::string line = Answer(example, "step 60:");
    return std::stod(line.substr(line.find(',') + 1));
  }

  void Keep(const Json& facts) const {
    KeepProfile(GetParam().name);
    if (const std::optional<std::string> folder = Environment("STACKPOLL_KEEP_JOBS"))
      std::ofstream(*folder + "/" + GetParam().name + ".json") << facts << '\n';
  }
};
INSTANTIATE_TEST_SUITE_P(RealGpu, Verdicts, testing::ValuesIn(kKnownJobs), JobName);

TEST_P(Verdicts, NameTheCauseAndBoundTheGain) {
  const KnownJob& job = GetParam();
  for (const char* package : {"torchvision", "transformers", "jax"}) {
    if (job.kind != KnownJob::Kind::kCuda && !PythonHas(package))
      GTEST_SKIP() << package << " is not installed";
  }
  const bool is_example = job.kind == KnownJob::Kind::kExample;
  std::unique_ptr<Child> target =
      is_example ? StartExample("3")
      : job.kind == KnownJob::Kind::kCuda
          ? StartTarget({"planted_gpu", job.name})
          : StartTarget({Which("python3"), Source("tests/targets/cuda/jobs.py"), job.name});
  const double pace = is_example ? PaceOfExample(*target) : 0;
  const Json outside = Attach(*target, {"--gpu", "device", "-d", "2s"});
  KeepProfile(job.name + std::string{"_outside"});
  ExpectVerdictFromOutside(job, outside);
  const Json report = Attach(*target, {});
  const Outcome shown = Stackpoll({"report"});
  fmt::print("{}{}", shown.out, shown.err);
  Json facts = Json::object();
  Keep(facts);
  ExpectVerdict(job, Path("stackpoll.db"), shown.out, report);
  if (job.has_truth && TheGpu(report)["level"] != "device") {
    target->Signal(SIGUSR2);
    facts = Json::parse(Answer(*target, "truth "));
    ExpectAsTorchProfiler(report, facts);
  }
  if (is_example) {
    target->Signal(SIGINT);
    target->Wait();
    target = StartExample("14");
    facts["gain"] = pace / PaceOfExample(*target);
    target->Signal(SIGINT);
    target->Wait();
  } else {
    if (job.has_fix) target->Signal(SIGUSR1);
    if (job.has_fix) facts["gain"] = std::stod(Answer(*target, "gain "));
    ExpectCleanExit(*target);
  }
  if (job.has_fix) ExpectGainWithinBound(report, facts["gain"]);
  Keep(facts);
}

}  // namespace
}  // namespace stackpoll::test
