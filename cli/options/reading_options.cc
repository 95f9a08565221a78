#include "cli/options/reading_options.h"

#include <filesystem>

#include "cli/options/values.h"

namespace stackpoll {
namespace {

void AddAnalysisOptions(CLI::App& app, ViewOptions& view) {
  app.option_defaults()->group("What to show");
  AnalysisOptions& analysis = view.analysis;
  AddValue(app, "--top", "N", "Rows in each table",
           [&](const std::string& text) { view.top = ParseCount("--top", text); });
  AddValue(app, "--confidence", "P", "Of the intervals [0.95]",
           [&](const std::string& text) { analysis.confidence = ParseConfidence(text); });
  AddChoice(app, "--interval", "Wilson's, or Clopper and Pearson's [wilson]", analysis.method,
            {{"wilson", IntervalMethod::kWilson}, {"exact", IntervalMethod::kExact}});
  app.add_option("--own", analysis.own_globs, "Count these files or modules as your code")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  app.add_option("--library", analysis.library_globs, "Charge these to the lines that call them")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  app.add_flag("--all-frames", analysis.all_frames, "Show library code too");
  app.add_flag("-v,--verbose", view.verbose, "Every row, whole names, standard deviations");
}

void AddIdleOption(CLI::App& app, ViewOptions& view) {
  app.add_flag("--idle", view.idle, "Show idle threads too");
}

std::string ParseState(const std::string& text) {
  std::string names;
  for (const ThreadState& state : kThreadStates) {
    if (state.name == kFilteredOut) continue;
    if (text == state.name || text == state.label) return std::string{state.name};
    names.append(names.empty() ? "" : "|").append(state.name);
  }
  RejectValue("--state", text, "one of " + names);
}

void AddSelectionOptions(CLI::App& app, Selection& selection) {
  app.option_defaults()->group("Which samples");
  const auto add_list = [&](const char* name, const char* kind, const char* help,
                            std::vector<std::string>& into) {
    app.add_option(name, into, help)->type_name(kind)->allow_extra_args(false);
  };
  add_list("--focus", "GLOB", "Stacks with this function, kernel, file[:line], module or range",
           selection.focus);
  add_list("--ignore", "GLOB", "Stacks without it", selection.ignore);
  add_list("--thread", "GLOB", "Threads of this name or id, or `main`", selection.threads);
  AddRepeated(app, "--state", "STATE", "Samples in this state, such as cpu or blocked",
              [&](const std::string& text) { selection.states.push_back(ParseState(text)); });
  AddValue(app, "--from", "TIME", "From this time of the recording on",
           [&](const std::string& text) { selection.from = ParseTime("--from", text); });
  AddValue(app, "--to", "TIME", "Until this time",
           [&](const std::string& text) { selection.to = ParseTime("--to", text); });
}

std::vector<std::pair<std::string, Format>> FormatNames() {
  return {{"text", Format::kText},
          {"json", Format::kJson},
          {"csv", Format::kCsv},
          {"html", Format::kHtml},
          {"pprof", Format::kPprof},
          {"folded", Format::kFolded},
          {"speedscope", Format::kSpeedscope},
          {"callgrind", Format::kCallgrind},
          {"trace", Format::kTrace}};
}

Format FormatOfName(const std::string& output) {
  if (HasExtension(output, {"svg", "png", "pdf"})) {
    throw UsageError("no report is an image or a PDF",
                     "name it .html for a page with a flame graph, or give -f");
  }
  if (HasExtension(output, {"htm"})) return Format::kHtml;
  if (HasExtension(output, {"pb.gz"})) return Format::kPprof;
  for (const auto& [extension, format] : FormatNames()) {
    if (HasExtension(output, {extension})) return format;
  }
  return Format::kText;
}

}  // namespace

void AddViewOptions(CLI::App& app, ViewOptions& view) {
  AddAnalysisOptions(app, view);
  AddChoice(app, "--by", "What the rows are [line]", view.view,
            {{"line", View::kByLine},
             {"function", View::kByFunction},
             {"file", View::kByFile},
             {"module", View::kByModule},
             {"thread", View::kByThread},
             {"operator", View::kByOperator},
             {"layer", View::kByLayer},
             {"tree", View::kTree},
             {"callers", View::kCallers}});
  AddIdleOption(app, view);
}

void AddReportOptions(CLI::App& app, ReportOptions& report) {
  app.add_option("FILE", report.inputs, "Profiles, or folders of them, to merge [stackpoll.db]")
      ->type_name("");
  AddChoice(app, "-f,--format", "What to write [from the extension of -o, else text]",
            report.format, FormatNames());
  app.add_option("-o,--output", report.output, "Write here instead of stdout")->type_name("OUT");
  AddViewOptions(app, report.view);
  AddValue(app, "--stacks", "K", "Print K whole samples, drawn at random",
           [&](const std::string& text) { report.stacks = ParseCount("--stacks", text); })
      ->excludes("--by");
  AddSelectionOptions(app, report.view.selection);
}

void AddAnnotateOptions(CLI::App& app, AnnotateOptions& annotate) {
  app.add_option("WHAT", annotate.subject, "A function or source file [the hottest functions]")
      ->type_name("");
  app.add_option("-i,--input", annotate.input, "The profile, or a folder of them [stackpoll.db]")
      ->type_name("FILE");
  AddAnalysisOptions(app, annotate.view);
  AddIdleOption(app, annotate.view);
  AddSelectionOptions(app, annotate.view.selection);
}

void AddDiffOptions(CLI::App& app, DiffOptions& diff) {
  app.add_option("FILE", diff.before,
                 "The earlier profile, and the later; or a folder of runs for each")
      ->type_name("")
      ->required();
  app.add_option("--vs", diff.after, "The later runs, after any number of earlier ones")
      ->type_name("FILE");
  AddChoice(app, "-f,--format", "What to write [text]", diff.format,
            {{"text", Format::kText}, {"json", Format::kJson}});
  AddValue(app, "--fail-above", "POINTS",
           "Exit with 3 if the time, or else a share, has risen by more",
           [&](const std::string& text) { diff.fail_above = ParsePoints(text); });
  AddValue(
      app, "--before-rate", "N", "The earlier job's steps or requests a second",
      [&](const std::string& text) { diff.before_rate = ParseWorkRate("--before-rate", text); });
  AddValue(app, "--after-rate", "N", "The later job's; times are then those of one",
           [&](const std::string& text) { diff.after_rate = ParseWorkRate("--after-rate", text); });
  AddAnalysisOptions(app, diff.view);
  AddSelectionOptions(app, diff.view.selection);
}

void CheckSelection(const Selection& selection) {
  if (selection.to && *selection.to <= selection.from.value_or(Duration::zero())) {
    throw UsageError("--to is not after --from",
                     "give times since sampling began, such as --from 2s --to 5s");
  }
}

void CompleteDiff(DiffOptions& diff) {
  CheckSelection(diff.view.selection);
  if (diff.before_rate.has_value() != diff.after_rate.has_value())
    throw UsageError("only one side has a rate", "give both --before-rate and --after-rate");
  if (!diff.after.empty()) return;
  if (diff.before.size() == 1)
    throw UsageError("there is no later profile", "run `stackpoll diff BEFORE AFTER`");
  if (diff.before.size() > 2)
    throw UsageError("it is not clear which of the profiles are the later ones",
                     "put --vs before those, or give a folder for each side");
  diff.after = {diff.before.back()};
  diff.before.pop_back();
}

void CompleteReport(const CLI::App& app, ReportOptions& report) {
  CheckSelection(report.view.selection);
  if (app.count("--format") == 0) report.format = FormatOfName(report.output);
  if (report.format == Format::kText) return;
  if (report.stacks || report.view.top) {
    throw UsageError("--top and --stacks are for text, and other formats hold everything",
                     "leave them out, or use -f text");
  }
  if (report.format == Format::kHtml && report.view.analysis.method == IntervalMethod::kExact) {
    throw UsageError("the HTML page has Wilson's intervals only", "leave out --interval exact");
  }
  report.view.view = View::kByLine;
}

}  // namespace stackpoll
