#include <fmt/format.h>
#include <unistd.h>

#include "analysis/names/patterns.h"
#include "cli/commands/commands.h"
#include "cli/commands/profile_inputs.h"
#include "cli/commands/views.h"
#include "cli/terminal/console.h"
#include "report/text/text_views.h"

namespace stackpoll {
namespace {

Error ExplainNothingToAnnotate(const Profile& profile, const std::string& subject, bool is_file) {
  if (profile.samples.empty())
    return Error("the profile has no samples", "record for longer, or at a higher --rate");
  const auto is_meant = [&](const FrameRow& frame) {
    return subject.empty() || is_file || NamesFunction(subject, frame.function);
  };
  if (std::ranges::none_of(profile.frames, is_meant) && !subject.empty()) {
    return Error(fmt::format("no sample is in a function or source file '{}'", subject),
                 "give a whole name or a glob such as '*solve*'; `stackpoll report --by function` "
                 "lists them");
  }
  if (std::ranges::none_of(profile.frames,
                           [&](const FrameRow& f) { return is_meant(f) && f.line > 0; })) {
    return Error(fmt::format("{} has no line information",
                             subject.empty() ? "the profile" : "'" + subject + "'"),
                 "rebuild with -g, and kernels with -lineinfo");
  }
  return Error("none of the selected samples is on such a line",
               subject.empty() ? "rebuild your code with -g, or add --all-frames or --idle"
                               : "add --idle, or select more");
}

}  // namespace

int RunAnnotate(const AnnotateOptions& options) {
  const Dataset profile = ReadProfiles({options.input}, options.view.selection);
  const std::string& subject = options.subject;
  const auto any_frame = [&](auto names, std::string FrameRow::*field) {
    return !subject.empty() && std::ranges::any_of(profile.frames, [&](const FrameRow& frame) {
      return names(subject, frame.*field);
    });
  };
  const bool is_file =
      !any_frame(NamesFunction, &FrameRow::function) && any_frame(NamesPath, &FrameRow::file);
  ViewOptions view = options.view;
  if (is_file) view.analysis.grain = Grain::kSourceLine;
  const TextOptions layout = TextOptionsFor(view, STDOUT_FILENO);
  // What is asked for by name is shown, library code or not.
  for (const bool all_frames : {view.analysis.all_frames, true}) {
    if (subject.empty() && all_frames != options.view.analysis.all_frames) break;
    view.analysis.all_frames = all_frames;
    const std::unique_ptr<Analysis> analysis = AnalyzeFor(profile, view);
    const Report& report = analysis->report();
    const std::string text = subject.empty() ? AnnotateHottest(report, layout)
                             : is_file       ? AnnotateFile(report, subject, layout)
                                             : AnnotateFunction(report, subject, layout);
    if (text.empty()) continue;
    if (Print(STDOUT_FILENO, text, "stdout")) PrintWarnings(report.warnings);
    return 0;
  }
  throw ExplainNothingToAnnotate(profile, subject, is_file);
}

}  // namespace stackpoll
