#include "tests/support/end_to_end.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/files/files.h"
#include "base/text.h"
#include "profile/reader.h"

namespace stackpoll::test {
namespace {

const Outcome& Succeeded(const Outcome& outcome) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is used at once.
  if (outcome.status == 0) return outcome;
  throw std::runtime_error("stackpoll ended with " + std::to_string(outcome.status) + ": " +
                           outcome.err);
}

bool StartsWith(const Json& text, std::string_view prefix) {
  return text.is_string() && text.get_ref<const std::string&>().starts_with(prefix);
}

bool IsAt(const Json& row, std::string_view source_path, int line) {
  return row.at("line") == line && row.at("file").get<std::string>().ends_with(source_path);
}

}  // namespace

std::string EndToEnd::Reachable(const std::string& built) const {
  namespace fs = std::filesystem;
  if (!manner_.user) return Built(built);
  fs::permissions(directory_.path(), fs::perms::all);
  std::string copy = Path(BaseName(built));
  fs::copy_file(Built(built), copy, fs::copy_options::skip_existing);
  return copy;
}

ChildOptions EndToEnd::InManner(ChildOptions options) const {
  if (manner_.user) options.user = manner_.user;
  return options;
}

std::unique_ptr<Child> EndToEnd::StartTarget(Words command, ChildOptions options) const {
  if (!command[0].starts_with('/')) command[0] = Reachable("tests/" + command[0]);
  auto target = std::make_unique<Child>(command, InManner(std::move(options)));
  target->AwaitOutput("ready");
  // It may have lost its core while it said so, and has yet to get to what it is there for.
  const auto run_ns = [&] {
    return std::strtoll(ReadFile("/proc/" + target->pid_text() + "/schedstat").value_or("").c_str(),
                        nullptr, 10);
  };
  Eventually(
      [&, then = run_ns()] {
        return StateLetter(target->pid()) != 'R' || run_ns() > then + 5'000'000;
      },
      std::chrono::seconds(1));
  return target;
}

std::unique_ptr<Child> EndToEnd::StartStackpoll(Words arguments, ChildOptions options) const {
  const bool records =
      !arguments.empty() && !IsOneOf(arguments[0], Words{"report", "annotate", "diff", "doctor"});
  if (records && !manner_.engine.empty()) {
    arguments.insert(arguments.begin() + 1, {"--engine", manner_.engine});
  }
  arguments.insert(arguments.begin(), Reachable("bin/stackpoll"));
  options.directory = directory_.path();
  // Whoever runs the tests may have a server set, which they must not call.
  options.environment.insert(options.environment.begin(), "DEBUGINFOD_URLS=");
  options.before_exec = [manner = manner_, then = options.before_exec] {
    const rlimit none{};
    if (!manner.real_time) setrlimit(RLIMIT_RTPRIO, &none);
    if (!manner.real_time) prctl(PR_CAPBSET_DROP, CAP_SYS_NICE);
    const rlimit usual{8 << 20, 8 << 20};
    if (!manner.large_rings) setrlimit(RLIMIT_MEMLOCK, &usual);
    if (!manner.large_rings) prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK);
    if (then) then();
  };
  return std::make_unique<Child>(arguments, InManner(std::move(options)));
}

Outcome EndToEnd::Stackpoll(Words arguments, ChildOptions options) const {
  return StartStackpoll(std::move(arguments), std::move(options))->Wait();
}

Json EndToEnd::ReportJson(Words arguments) const {
  arguments.insert(arguments.begin(), {"report", "-f", "json"});
  return Json::parse(Succeeded(Stackpoll(arguments)).out);
}

Json EndToEnd::Attach(const Child& target, Words arguments, ChildOptions options) const {
  arguments.insert(arguments.begin(), {target.pid_text(), "-q"});
  Succeeded(Stackpoll(arguments, std::move(options)));
  return ReportJson();
}

void EndToEnd::AwaitSamples(int count) const {
  const bool reached = Eventually([&] {
    try {
      return std::ssize(ReadProfile(Path("stackpoll.db")).instants) >= count;
    } catch (const Error&) {
      return false;  // It is not there yet, or the read has met a commit.
    }
  });
  if (!reached) throw std::runtime_error("the profile never got its samples");
}

const Json& Named(const Json& rows, const std::string& key, std::string_view prefix) {
  for (const Json& row : rows) {
    if (StartsWith(row.at(key), prefix)) return row;
  }
  throw std::runtime_error("no " + key + " " + std::string{prefix} + " in " +
                           rows.dump().substr(0, 2000));
}

const Json& MainGroup(const Json& report) {
  for (const Json& group : report.at("groups")) {
    if (group.at("main") == true) return group;
  }
  throw std::runtime_error("no main group");
}

const Json& RowAt(const Json& rows, std::string_view source_path, std::string_view marker) {
  const int line = LineWith(source_path, marker);
  for (const Json& row : rows) {
    if (IsAt(row, source_path, line)) return row;
  }
  throw std::runtime_error("no row for " + std::string{marker} + " in " +
                           rows.dump().substr(0, 2000));
}

double LineShare(const Json& rows, std::string_view source_path, std::string_view marker,
                 const std::string& field) {
  return LineShare(rows, source_path, LineWith(source_path, marker), field);
}

double LineShare(const Json& rows, std::string_view source_path, int line,
                 const std::string& field) {
  double sum = 0;
  for (const Json& row : rows) {
    if (IsAt(row, source_path, line)) sum += Fraction(row.at(field));
  }
  return sum;
}

double FunctionShare(const Json& group, std::string_view prefix, const std::string& field) {
  double sum = 0;
  for (const Json& row : group.at("functions")) {
    if (StartsWith(row.at("function"), prefix)) sum += Fraction(row.at(field));
  }
  return sum;
}

double StateShare(const Json& group, const std::string& state) {
  return Fraction(group.at("states").at(state));
}

double RunnableShare(const Json& group) {
  return group.at("states").contains("runnable") ? StateShare(group, "runnable") : 0;
}

double AwakeShare(const Json& group) { return StateShare(group, "cpu") + RunnableShare(group); }

double Fraction(const Json& share) { return share.at("fraction").get<double>(); }

std::vector<std::string> WarningCodes(const Json& report) {
  std::vector<std::string> codes;
  for (const Json& warning : report.at("warnings")) codes.push_back(warning.at("code"));
  // That one tells of the machine that runs the tests.
  std::erase(codes, "stolen-time");
  return codes;
}

std::string WarningText(const Json& report, std::string_view code) {
  return Named(report.at("warnings"), "code", code).at("message").get<std::string>();
}

}  // namespace stackpoll::test
