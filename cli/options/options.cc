#include "cli/options/options.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/text.h"
#include "cli/options/describe_parser.h"
#include "cli/options/examples.h"
#include "cli/options/reading_options.h"
#include "cli/options/target_options.h"
#include "cli/options/values.h"
#include "record/output_name.h"

namespace stackpoll {
namespace {

constexpr std::uint64_t kDefaultSamples = 1000;

constexpr const char* kOverview =
    "Which source lines take the wall time, on the host and inside GPU kernels?";

// What each command's options are parsed into.
struct AllOptions {
  RecordOptions record;
  RecordOptions top{.live = true};
  DumpOptions dump;
  ReportOptions report;
  AnnotateOptions annotate;
  DiffOptions diff;
  DoctorOptions doctor;
};

void AddSearchOptions(CLI::App& app, DebugSearch& search) {
  AddRepeated(app, "--debug-dir", "DIR", "Look here too for debug files",
              [&](const std::string& text) {
                search.directories.push_back(ParseFolder("--debug-dir", text));
              });
  AddRepeated(app, "--source-map", "OLD=NEW", "Sources that were built in OLD are now in NEW",
              [&](const std::string& text) { search.moves.moves.push_back(ParseMove(text)); });
}

std::string ParseOutputName(const std::string& text) {
  if (text.empty() || text == "-") RejectValue("--output", text, "the name of a file");
  if (HasExtension(text, {"html", "htm", "json", "csv", "svg"})) {
    throw UsageError("--output names the profile here, which is an SQLite file and no report",
                     "name it .db, and then run `stackpoll report FILE.db -o " + text + "`");
  }
  if (!ExpandOutputName(text, 1, "", 0)) {
    RejectValue("--output", text,
                "%p for the pid, %h for the host, %r for the rank, or %% for a percent sign");
  }
  return text;
}

void AddAttachOptions(CLI::App& app, RecordConfig& config, TargetChoice& targets) {
  AddRepeated(app, "-p,--pid", "PID[,PID...]", "The processes to attach to",
              [&](const std::string& text) { ParsePids(text, config.pids); });
  AddTargetOptions(app, targets);
}

void AddEngineOption(CLI::App& app, RecordConfig& config) {
  AddChoice(app, "--engine", "How running threads are observed [auto]", config.engine,
            {{"auto", EngineChoice::kAuto},
             {"ptrace", EngineChoice::kPtrace},
             {"perf", EngineChoice::kPerf}});
}

void AddNamingOptions(CLI::App& app, RecordConfig& config) {
  app.add_flag_callback(
      "--no-source", [&] { config.save_source = false; }, "Keep source text out of what is saved");
  app.add_flag_callback(
      "--no-python", [&] { config.search.python = false; }, "Keep the interpreter's native frames");
  AddSearchOptions(app, config.search);
}

void AddAllDumpOptions(CLI::App& app, DumpOptions& dump) {
  AddAttachOptions(app, dump.config, dump.targets);
  app.add_flag_callback(
      "--no-children", [&] { dump.config.children = false; }, "Leave descendants out");
  AddDumpOptions(app, dump);
  AddEngineOption(app, dump.config);
  AddNamingOptions(app, dump.config);
}

void AddRecordOptions(CLI::App& app, RecordOptions& record) {
  RecordConfig& config = record.config;
  Plan& plan = config.plan;
  AddAttachOptions(app, config, record.targets);
  app.add_flag_callback(
      "--children", [&] { record.children = true; }, "Follow descendants too [the default]");
  app.add_flag_callback(
         "--no-children", [&] { record.children = false; }, "Leave descendants out")
      ->excludes("--children");
  AddValue(app, "-n,--samples", "N",
           record.live ? "Instants to take [until you quit]"
                       : "Instants to take [1000; launched: until exit]",
           [&](const std::string& text) { plan.samples = ParseCount("--samples", text); });
  AddValue(app, "-r,-F,--rate", "HZ", "Mean instants a second [200]",
           [&](const std::string& text) { plan.rate_hz = ParseRate(text); });
  AddValue(app, "-d,--duration", "TIME", "Stop after 30s, 500ms, 2m; or spread -n over it",
           [&](const std::string& text) { plan.duration = ParseTime("--duration", text); });
  AddValue(app, "--precision", "P", "Stop when every interval is within 1%, say, of its share",
           [&](const std::string& text) { record.precision = ParsePrecision(text); });
  AddValue(app, "--delay", "TIME", "Wait before the first instant",
           [&](const std::string& text) { config.delay = ParseTime("--delay", text); });
  AddValue(app, "-o,--output", "FILE", "The profile; %p pid, %h host, %r rank [stackpoll.db]",
           [&](const std::string& text) { config.output = ParseOutputName(text); });
  AddEngineOption(app, config);
  AddChoice(app, "--gpu", "How far to follow work into the GPU [auto]", config.gpu.mode,
            {{"auto", GpuMode::kAuto},
             {"lines", GpuMode::kLines},
             {"kernels", GpuMode::kKernels},
             {"device", GpuMode::kDevice},
             {"off", GpuMode::kOff}});
  app.add_flag("--trust-seccomp", config.gpu.trust_seccomp,
               "Load the GPU agent though a seccomp filter might kill the target");
  AddChoice(app, "--range", "Sample only between cudaProfilerStart and Stop [all]",
            config.gpu.by_range, {{"all", false}, {"profiler-api", true}});
  AddNamingOptions(app, config);
  app.add_flag("-q,--quiet", record.quiet, "No progress and no closing report");
  AddViewOptions(app, record.view);
}

void AddDoctorOptions(CLI::App& app, DoctorOptions& doctor) {
  AddValue(app, "-p,--pid", "PID", "Check this process too, by sampling it for a second",
           [&](const std::string& text) { doctor.pid = ParsePid(text); });
  AddSearchOptions(app, doctor.search);
}

// `words` are the arguments before "--" that are not options.
void CompleteRecord(RecordOptions& record, const std::vector<std::string>& words, bool launching) {
  RecordConfig& config = record.config;
  const std::string usage = record.live ? "run `stackpoll top PID`"
                                        : "run `stackpoll PID` or `stackpoll record -- COMMAND`";
  for (const std::string& word : words) {
    if (word.starts_with('-')) {
      throw UsageError("unknown option " + word,
                       fmt::format("see `stackpoll {} --help`", record.live ? "top" : "record"));
    }
    if (!LooksLikePids(word)) {
      throw UsageError(fmt::format("unexpected argument '{}'", word), usage);
    }
    ParsePids(word, config.pids);
  }
  if (launching && !config.pids.empty())
    throw UsageError("both a pid and a command were given", usage);
  if (launching && config.command.empty()) throw UsageError("no command follows --", usage);
  CheckTargets(record.targets, launching || !config.pids.empty(), usage);

  if (config.gpu.by_range && config.gpu.mode >= GpuMode::kDevice) {
    throw UsageError(
        fmt::format("--range profiler-api needs the GPU agent, which --gpu {} keeps out",
                    config.gpu.mode == GpuMode::kOff ? "off" : "device"),
        "leave out one of the two");
  }

  Plan& plan = config.plan;
  if (plan.duration == Duration{0})
    throw UsageError("--duration cannot be 0", "give a time such as 30s");
  if (plan.samples && plan.duration &&
      static_cast<double>(*plan.samples) > kMaxRateHz * Seconds(*plan.duration)) {
    throw UsageError(fmt::format("-n and -d ask for over {} instants a second", kMaxRateHz),
                     "take fewer samples, or allow more time");
  }
  config.children = record.children.value_or(true);
  const bool open_ended = launching || record.live || record.precision;
  if (!open_ended && !plan.samples && !plan.duration) plan.samples = kDefaultSamples;
}

// `stackpoll PID` and `stackpoll -n 100 PID` stand for `stackpoll record ...`.
void SpellOutCommand(std::vector<std::string>& arguments) {
  constexpr auto kComplete =
      std::to_array<std::string_view>({"record", "top", "dump", "report", "annotate", "diff",
                                       "doctor", "-h", "--help", "--version"});
  if (arguments.empty()) throw NoTargetError("run `stackpoll PID`, or `stackpoll --help`");
  const std::string& first = arguments.front();
  if (IsOneOf(first, kComplete)) return;
  if (first.find_first_of("-0123456789") != 0 && !LooksLikePids(first)) {
    throw UsageError(fmt::format("'{}' is neither a command nor a pid", first),
                     "see `stackpoll --help`; to launch a program, put `record --` before it");
  }
  arguments.insert(arguments.begin(), "record");
}

void AddCommands(CLI::App& app, AllOptions& all) {
  const auto add = [&](const char* name, const char* summary) -> CLI::App& {
    return *app.add_subcommand(name, summary);
  };
  app.set_version_flag("--version", "stackpoll " STACKPOLL_VERSION);
  app.require_subcommand(1);
  AddRecordOptions(
      *add("record", "Sample a process (-p PID) or a command (-- COMMAND)").allow_extras(),
      all.record);
  AddRecordOptions(*add("top", "Record a process, and show its table live").allow_extras(),
                   all.top);
  AddAllDumpOptions(
      *add("dump", "Print every thread's stack, and say what is stuck").allow_extras(), all.dump);
  AddReportOptions(add("report", "Print or export a saved profile"), all.report);
  AddAnnotateOptions(add("annotate", "Print source with each line's share"), all.annotate);
  AddDiffOptions(add("diff", "Say whether a job got faster, and where"), all.diff);
  AddDoctorOptions(add("doctor", "Say what will work here, and how to fix the rest"), all.doctor);
}

// Of the command that was given, if any: one line, then examples, then the options.
std::string Help(CLI::App& app) {
  CLI::App& subject = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  const std::string opening = fmt::format("{}\n\nExamples:\n{}\n", subject.get_description(),
                                          ExampleLines(&subject == &app ? "" : subject.get_name()));
  subject.description("");
  return opening + app.help();
}

}  // namespace

std::vector<CommandSynopsis> DescribeCommands() {
  AllOptions all;
  CLI::App app;
  AddCommands(app, all);
  std::vector<CommandSynopsis> commands;
  for (const CLI::App* command : std::as_const(app).get_subcommands({})) {
    commands.push_back(DescribeParser(*command));
  }
  return commands;
}

Command ParseCommandLine(std::vector<std::string> arguments) {
  const bool on_node = !arguments.empty() && arguments.front() == kOnNodeArgument;
  if (on_node) arguments.erase(arguments.begin());
  SpellOutCommand(arguments);
  AllOptions all;
  auto& [record, top, dump, report, annotate, diff, doctor] = all;
  record.targets = dump.targets = {.on_node = on_node, .arguments = arguments};
  const auto dashes =
      arguments.front() == "record" ? std::ranges::find(arguments, "--") : arguments.end();
  const bool launching = dashes != arguments.end();
  if (launching) record.config.command.assign(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());

  CLI::App app(kOverview, "stackpoll");
  AddCommands(app, all);
  const std::string help = fmt::format("see `stackpoll {} --help`", arguments.front());
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return PrintText{Help(app)};
  } catch (const CLI::CallForVersion& version) {
    return PrintText{std::string{version.what()} + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what(), help);
  }

  const CLI::App& given = *app.get_subcommands().front();
  if (given.get_name() == "doctor") return doctor;
  if (given.get_name() == "record") {
    CompleteRecord(record, given.remaining(), launching);
    return record;
  }
  if (given.get_name() == "top") {
    CompleteRecord(top, given.remaining(), false);
    return top;
  }
  if (given.get_name() == "dump") {
    CompleteDump(given, dump);
    return dump;
  }
  if (given.get_name() == "annotate") {
    CheckSelection(annotate.view.selection);
    return annotate;
  }
  if (given.get_name() == "diff") {
    CompleteDiff(diff);
    return diff;
  }
  CompleteReport(given, report);
  return report;
}

}  // namespace stackpoll
