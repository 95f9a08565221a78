#pragma once

#include "report/json/json_format.h"
#include "report/text/text_views.h"
#include "tests/support/end_to_end.h"
#include "tests/support/sketch.h"

namespace stackpoll::test {

// For tests on profiles whose every sample is chosen.
class Sketching : public testing::Test {
 protected:
  // Samples the main thread, cycling through `stacks`.
  void Repeat(int count, const std::vector<Id>& stacks, std::int64_t queued_ns = 0) {
    for (int i = 0; i < count; ++i) {
      sketch_.Instant(queued_ns);
      sketch_.Sample(main_, stacks[static_cast<std::size_t>(i) % stacks.size()]);
    }
  }

  Json Result(const AnalysisOptions& options = {}, const Selection& selection = {}) {
    return Json::parse(FormatJson(Analysis(sketch_.Finish(), options, selection).report()));
  }

  std::vector<std::string> ShownFunctions(const AnalysisOptions& options) {
    const Json report = Result(options);
    std::vector<std::string> names;
    for (const Json& line : MainGroup(report)["lines"]) names.push_back(line["function"]);
    std::ranges::sort(names);
    return names;
  }

  Id At(const std::string& function, int line) {
    return sketch_.Stack({Line(function, "/home/me/a.cu", line)});
  }

  // A GPU on which `kernel` runs at every instant, and a batch for each of `traced_ns`.
  Id AddGpu(const std::vector<std::int64_t>& traced_ns) {
    Profile& rows = sketch_.rows();
    const Id kernel = sketch_.builder().InternOperation(operation_kind::kKernel, "kernel");
    rows.gpus.push_back({.level = "lines", .known_until_ns = INT64_MAX});
    for (const InstantRow& instant : rows.instants)
      rows.activity.push_back({instant.id, 0, kernel});
    for (const std::int64_t ns : traced_ns) {
      rows.batch_times.push_back({std::ssize(rows.batches), kernel, ns});
      rows.batches.push_back({.id = std::ssize(rows.batches)});
    }
    return kernel;
  }

  Sketch sketch_;
  Id main_ = sketch_.Thread("solver");
};

}  // namespace stackpoll::test
