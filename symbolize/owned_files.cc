#include "symbolize/owned_files.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>

#include "base/files/files.h"
#include "base/files/path_walk.h"
#include "base/text.h"

namespace stackpoll {
namespace {

constexpr off_t kMaxSourceBytes = 16 << 20;

// Opens files with another user's rights for one scope, on this thread only.
class [[nodiscard]] ActingAs {
 public:
  explicit ActingAs(const FileOwner& owner) : switched_(owner.uid != geteuid()) {
    if (!switched_) return;
    own_groups_.resize(static_cast<std::size_t>(std::max(getgroups(0, nullptr), 0)));
    succeeded_ = getgroups(static_cast<int>(own_groups_.size()), own_groups_.data()) >= 0 &&
                 Become(owner.uid, owner.gid, owner.groups);
  }
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() {
    if (switched_) Become(geteuid(), getegid(), own_groups_);
  }

  bool succeeded() const { return succeeded_; }

 private:
  static bool Become(uid_t uid, gid_t gid, const std::vector<gid_t>& groups) {
    // glibc's setgroups would change every thread.
    if (syscall(SYS_setgroups, groups.size(), groups.data()) != 0) return false;
    setfsgid(gid);
    setfsuid(uid);
    return static_cast<uid_t>(setfsuid(static_cast<uid_t>(-1))) == uid;
  }

  bool switched_;
  bool succeeded_ = true;
  std::vector<gid_t> own_groups_;
};

}  // namespace

UniqueFd OpenAsOwner(const std::string& path, const FileOwner& owner) {
  const ActingAs acting(owner);
  return acting.succeeded() ? OpenRegularFile(path) : UniqueFd{};
}

UniqueFd OpenAsOwnerInRoot(const std::string& path, int root, const FileOwner& owner) {
  std::error_code ignored;
  const std::string absolute = std::filesystem::absolute(path, ignored);
  if (const ActingAs acting(owner); acting.succeeded()) {
    if (UniqueFd file = OpenRegularFileInRoot(absolute, root)) return file;
  }
  if (SharesLinkWithRoot(absolute, root)) return {};
  UniqueFd file = OpenAsOwner(path, geteuid() == 0 ? FileOwner{} : owner);
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || (status.st_mode & S_IROTH) == 0) return {};
  return file;
}

std::vector<std::string> ReadSourceLines(const UniqueFd& file) {
  struct stat status {};
  // The files of /proc and /sys pass for regular ones, and reading some of them never ends.
  if (!file || fstat(file.get(), &status) != 0 || status.st_size == 0 ||
      status.st_size > kMaxSourceBytes) {
    return {};
  }
  const std::string contents = ReadToEnd(file).value_or("");
  std::vector<std::string> lines;
  for (std::string_view rest = contents; !rest.empty();) {
    std::string_view line = TakeUntil(rest, '\n');
    if (line.ends_with('\r')) line.remove_suffix(1);
    lines.emplace_back(line);
  }
  return lines;
}

}  // namespace stackpoll
