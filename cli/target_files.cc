#include "cli/target_files.h"

#include "base/text.h"

namespace stackpoll {
namespace {

std::string StatusOf(const Process& process) {
  return process.ReadThreadFile(process.LiveThread().value_or(process.pid()), "status");
}

}  // namespace

TargetFiles TargetFiles::Of(const Process& process, const AddressSpace& space, bool save_source) {
  TargetFiles files{.process = process, .search = space.debug_search(), .save_source = save_source};
  files.RefreshOwner();
  const std::string status = StatusOf(process);
  const std::string_view pids = StatusField(status, "NStgid");
  files.inner_pid =
      ParseInteger<std::int64_t>(pids.substr(pids.rfind('\t') + 1)).value_or(process.pid());
  return files;
}

void TargetFiles::RefreshOwner() {
  const std::string status = StatusOf(process);
  if (status.empty()) return;
  owner = {static_cast<uid_t>(StatusNumber(status, "Uid")),
           static_cast<gid_t>(StatusNumber(status, "Gid")),
           {}};
  for (std::string_view groups = StatusField(status, "Groups"); !groups.empty();) {
    if (const auto gid = ParseInteger<gid_t>(TakeUntil(groups, ' '))) owner.groups.push_back(*gid);
  }
}

}  // namespace stackpoll
