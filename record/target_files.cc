#include "record/target_files.h"

#include <sys/stat.h>

#include "base/text.h"

namespace stackpoll {

namespace {

// Now, if the process is gone.
std::chrono::nanoseconds StartOf(const Process& process) {
  constexpr int kFieldsAfterName = 19;
  const std::string stat = process.ReadThreadFile(process.pid(), "stat");
  std::string_view rest = std::string_view{stat}.substr(std::min(stat.rfind(')') + 2, stat.size()));
  for (int i = 0; i < kFieldsAfterName; ++i) TakeUntil(rest, ' ');
  const std::optional<std::int64_t> ticks = ParseInteger<std::int64_t>(TakeUntil(rest, ' '));
  timespec up{};
  clock_gettime(CLOCK_BOOTTIME, &up);
  const std::chrono::seconds age{ticks ? up.tv_sec - *ticks / sysconf(_SC_CLK_TCK) : 0};
  return std::chrono::system_clock::now().time_since_epoch() - age;
}

}  // namespace

TargetFiles::TargetFiles(const Target& target, bool saves_source)
    : process(target.process),
      search(target.space.debug_search()),
      generated_code(process.InnerId(process.pid()), search.root),
      started_unix(StartOf(process)),
      save_source(saves_source) {
  SetOwner(target.first_status);
  RefreshOwner();
}

std::pair<dev_t, ino_t> TargetFiles::root() const {
  struct stat status {};
  fstat(search.root, &status);
  return {status.st_dev, status.st_ino};
}

void TargetFiles::RefreshOwner() {
  SetOwner(process.ReadThreadFile(process.AnyThread(), "status"));
}

void TargetFiles::SetOwner(std::string_view status) {
  if (status.empty()) return;
  owner = {static_cast<uid_t>(StatusNumber(status, "Uid")),
           static_cast<gid_t>(StatusNumber(status, "Gid")),
           {}};
  for (std::string_view groups = StatusField(status, "Groups"); !groups.empty();) {
    if (const auto gid = ParseInteger<gid_t>(TakeUntil(groups, ' '))) owner.groups.push_back(*gid);
  }
}

}  // namespace stackpoll
