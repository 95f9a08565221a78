#include <fmt/format.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "profile/reader.h"
#include "report/json_format.h"

namespace stackpoll {
namespace {

UniqueFd CreateOutput(const std::string& path) {
  if (LooksLikeProfile(path)) {
    throw Error(fmt::format("{} is a profile, and the report would overwrite it", path),
                "give -o another name");
  }
  UniqueFd file{open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  if (!file) {
    throw Error(fmt::format("cannot write {}: {}", path, ErrnoText()),
                "choose another file with -o");
  }
  return file;
}

}  // namespace

int RunReport(const ReportOptions& options) {
  const Report report = Analyze(ReadProfile(options.input), options.view.analysis);
  const bool to_file = !options.output.empty() && options.output != "-";
  const UniqueFd file = to_file ? CreateOutput(options.output) : UniqueFd{};
  const int fd = to_file ? file.get() : STDOUT_FILENO;
  const bool json = options.format == Format::kJson;
  Print(fd, json ? FormatJson(report) : RenderText(report, options.view, fd),
        to_file ? options.output : "stdout");
  if (!json) PrintWarnings(report.warnings);
  return 0;
}

}  // namespace stackpoll
