#include "analysis/caveats.h"

#include <fmt/format.h>

#include "analysis/missing_lines.h"
#include "analysis/names/short_names.h"
#include "base/terminal_text.h"

namespace stackpoll {
namespace {

// Less than this share is not worth a warning.
constexpr double kNoticeable = 0.01;

void WarnOfIncompleteStacks(Report& report) {
  std::int64_t incomplete = 0;
  std::int64_t cut = 0;
  std::int64_t unread = 0;
  std::int64_t all = 0;
  for (const GroupReport& group : report.groups) {
    if (group.idle) continue;
    incomplete += group.lineless_stacks;
    cut += group.cut_stacks;
    unread += group.unread_stacks;
    all += group.thread_samples;
  }
  if (static_cast<double>(incomplete) <= kNoticeable * static_cast<double>(all)) return;
  std::string effect = "outer lines have too low a share; ";
  if (2 * cut > incomplete) {
    effect += fmt::format(
        "{} were cut at the depth limit: 4096 frames, and 8 MiB of stack, or 64 KB with --engine "
        "perf",
        cut);
  } else if (2 * unread > incomplete) {
    if (HasWarning(report.warnings, "access-lost")) return;
    effect = fmt::format(
        "any line may have too low a share; {} could not be read at all. A thread was "
        "exiting, had another tracer, got no core or kept waking, or `ulimit -l` is too low, or "
        "they are of a "
        "process's first 50 ms, which need perf events or CAP_SYS_PTRACE",
        unread);
  } else {
    effect += "`--by tree --all-frames` shows the code whose caller could not be found";
  }
  report.warnings.push_back(
      {"incomplete-stacks",
       fmt::format("{} of {} stacks could not be unwound to their outermost frame, so {}",
                   incomplete, all, effect)});
}

void WarnOfMissingHostLines(Report& report) {
  for (const GroupReport& group : report.groups) {
    if (group.idle || group.helper) continue;
    std::optional<std::string> advice = AdviseOnMissingLines(group);
    if (!advice) continue;
    report.warnings.push_back({"no-line-info", std::move(*advice)});
    return;
  }
}

const KernelReport* OwnKernelWithoutLines(const Report& report) {
  for (const GpuReport& gpu : report.gpus) {
    for (const KernelReport& kernel : gpu.kernels) {
      const bool placed =
          std::ranges::any_of(kernel.lines, [](auto& l) { return l.place.line > 0; });
      if (!placed && kernel.is_own && !kernel.lines.empty() && kernel.total.fraction > kNoticeable)
        return &kernel;
    }
  }
  return nullptr;
}

// Nobody misses the lines of a library's kernels.
void WarnOfMissingKernelLines(Report& report) {
  const KernelReport* kernel = OwnKernelWithoutLines(report);
  if (kernel == nullptr) {
    std::erase_if(report.warnings, [](const Warning& one) { return one.code == "gpu-no-cubin"; });
  } else if (!HasWarning(report.warnings, "gpu-no-cubin")) {
    report.warnings.push_back(
        {"no-line-info", fmt::format("kernels such as {} have no line information; rebuild them "
                                     "with nvcc -lineinfo",
                                     KeepStart(ShortName(kernel->name), 40))});
  }
}

void WarnOfBlurredKernels(Report& report) {
  for (const GpuReport& gpu : report.gpus) {
    for (const KernelReport& kernel : gpu.kernels) {
      const bool placed = kernel.lines.size() > 1;
      if (!placed || kernel.blur <= 10 * kNoticeable || kernel.total.fraction <= kNoticeable)
        continue;
      const auto unplaced = static_cast<double>(gpu.non_user_samples + gpu.dropped_samples);
      const char* cause =
          2 * unplaced > kernel.blur * static_cast<double>(gpu.pc_samples)
              ? "CUPTI gave no PC for many samples, as it does in very short kernels, some tight "
                "loops, separately "
                "compiled functions loaded before it started, and kernels first run between two "
                "attaches; for the last two, launch the program with `stackpoll record -- COMMAND`"
              : "within a tenth of a second it ran with both large and small grids, or both inside "
                "and outside --range, and PC samples cannot tell those launches apart; profile "
                "them separately";
      report.warnings.push_back(
          {"gpu-lines-blurred", fmt::format("lines inside {} have wide intervals: {}",
                                            KeepStart(ShortName(kernel.name), 40), cause)});
      return;
    }
  }
}

}  // namespace

void AddCaveats(Report& report, Grain grain) {
  if (!report.run.finished) {
    report.warnings.push_back({"unfinished",
                               "this recording was cut off or is still going on; it holds all but "
                               "its last seconds"});
  }
  if (report.samples == 0) {
    report.warnings.push_back({"no-samples",
                               "sampling ended before the first instant; sample for longer, at a "
                               "higher --rate, or with less --delay"});
  }
  WarnOfIncompleteStacks(report);
  if (grain == Grain::kFile || grain == Grain::kModule) return;
  WarnOfMissingHostLines(report);
  WarnOfMissingKernelLines(report);
  WarnOfBlurredKernels(report);
}

}  // namespace stackpoll
