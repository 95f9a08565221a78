#include "cli/target_files.h"

#include "base/text.h"

namespace stackpoll {

TargetFiles TargetFiles::Of(const Process& process, const AddressSpace& space, bool save_source) {
  TargetFiles files{.search = space.debug_search(), .save_source = save_source};
  const std::string status =
      process.ReadThreadFile(process.LiveThread().value_or(process.pid()), "status");
  // If the target is gone already, the rights are those of nobody.
  constexpr std::int64_t kNobody = 65534;
  files.owner.uid = static_cast<uid_t>(status.empty() ? kNobody : StatusNumber(status, "Uid"));
  files.owner.gid = static_cast<gid_t>(status.empty() ? kNobody : StatusNumber(status, "Gid"));
  for (std::string_view groups = StatusField(status, "Groups"); !groups.empty();) {
    if (const auto gid = ParseInteger<gid_t>(TakeUntil(groups, ' '))) {
      files.owner.groups.push_back(*gid);
    }
  }
  const std::string_view pids = StatusField(status, "NStgid");
  files.inner_pid =
      ParseInteger<std::int64_t>(pids.substr(pids.rfind('\t') + 1)).value_or(process.pid());
  return files;
}

}  // namespace stackpoll
