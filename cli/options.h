#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "elf/debug_files.h"
#include "report/report.h"
#include "sampler/engines.h"
#include "sampler/schedule.h"

namespace stackpoll {

inline constexpr const char* kDefaultProfile = "stackpoll.db";

enum class GpuMode { kAuto, kLines, kKernels, kOff };
enum class View { kByLine, kByFunction };
enum class Format { kText, kJson };

// How a profile is presented, by `report` or at the end of `record`.
struct ViewOptions {
  AnalysisOptions analysis;
  View view = View::kByLine;
  bool idle = false;
  bool verbose = false;
};

struct RecordOptions {
  pid_t pid = 0;                     // To attach to, or else
  std::vector<std::string> command;  // to launch.
  Plan plan;
  Duration delay{};
  std::string output = kDefaultProfile;
  EngineChoice engine = EngineChoice::kAuto;
  DebugSearch search;
  GpuMode gpu = GpuMode::kAuto;
  bool save_source = true;
  bool quiet = false;
  ViewOptions view;
};

struct ReportOptions {
  std::string input = kDefaultProfile;
  std::string output;  // Empty for stdout.
  Format format = Format::kText;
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

using Command = std::variant<PrintText, RecordOptions, ReportOptions, DoctorOptions>;

class UsageError : public Error {
 public:
  using Error::Error;
};

// `arguments` is without the program's name. Throws UsageError.
Command ParseCommandLine(std::vector<std::string> arguments);

}  // namespace stackpoll
