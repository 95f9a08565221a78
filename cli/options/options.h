#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/report.h"
#include "analysis/selection.h"
#include "base/error.h"
#include "cli/options/synopsis.h"
#include "elf/debug_files.h"
#include "sampler/engines.h"
#include "sampler/schedule.h"

namespace stackpoll {

inline constexpr const char* kDefaultProfile = "stackpoll.db";

enum class GpuMode { kAuto, kLines, kKernels, kOff };
enum class SampledRange { kAll, kProfilerApi };
enum class View { kByLine, kByFunction, kByFile, kByModule, kByThread, kTree, kCallers };
enum class Format { kText, kJson, kCsv, kHtml, kPprof, kFolded, kSpeedscope, kCallgrind };

// How a profile is presented, by `report` or at the end of `record`.
struct ViewOptions {
  AnalysisOptions analysis;
  Selection selection;
  View view = View::kByLine;
  std::optional<std::size_t> top;
  bool idle = false;
  bool verbose = false;
  bool verdict = true;
};

struct RecordOptions {
  std::vector<pid_t> pids;           // To attach to, or else
  std::vector<std::string> command;  // to launch.
  std::optional<bool> children;      // By default, those of a command are followed.
  Plan plan;
  std::optional<double> precision;
  Duration delay{};
  std::string output = kDefaultProfile;
  EngineChoice engine = EngineChoice::kAuto;
  DebugSearch search;
  GpuMode gpu = GpuMode::kAuto;
  SampledRange range = SampledRange::kAll;
  bool trust_seccomp = false;
  bool save_source = true;
  bool quiet = false;
  bool live = false;  // As `top`.
  ViewOptions view;

  bool follows_children() const { return children.value_or(!command.empty()); }
};

struct ReportOptions {
  std::vector<std::string> inputs = {kDefaultProfile};
  std::string output;  // Empty for stdout.
  Format format = Format::kText;
  std::optional<std::size_t> stacks;
  ViewOptions view;
};

struct AnnotateOptions {
  std::string input = kDefaultProfile;
  std::string subject;  // A function or a source file; empty for the hottest functions.
  ViewOptions view;
};

struct DiffOptions {
  std::string before;
  std::string after;
  Format format = Format::kText;
  std::optional<double> fail_above;  // As a fraction.
  ViewOptions view;
};

struct DoctorOptions {
  pid_t pid = 0;  // 0 to look at the machine alone.
  DebugSearch search;
};

// What --help and --version ask for.
struct PrintText {
  std::string text;
};

using Command = std::variant<PrintText, RecordOptions, ReportOptions, AnnotateOptions, DiffOptions,
                             DoctorOptions>;

class UsageError : public Error {
 public:
  using Error::Error;
};

// `arguments` is without the program's name. Throws UsageError.
Command ParseCommandLine(std::vector<std::string> arguments);

std::vector<CommandSynopsis> DescribeCommands();

}  // namespace stackpoll
