#include "base/files/path_walk.h"

#include <gtest/gtest.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <random>

#include "base/files/files.h"
#include "base/files/temporary_directory.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

// The inode, or minus the errno.
std::int64_t WhereItLed(const UniqueFd& place) {
  struct stat status {};
  if (!place) return -errno;
  fstat(place.get(), &status);
  return static_cast<std::int64_t>(status.st_ino);
}

TEST(PathWalk, EndsWhereTheKernelDoes) {
  const TemporaryDirectory outside;
  const std::filesystem::path top = outside.path() / "a";
  std::filesystem::create_directories(top / "a/b");
  for (const char* file : {"../f", "f", "a/f", "a/b/f"}) WriteFile(top / file, "");
  std::mt19937 random(3);
  const auto random_path = [&] {
    constexpr std::array kNames = {"a", "a", "b", "f", "..", "..", ".", "", "l0", "l1", "l2", "l3"};
    std::string path = kNames[random() % kNames.size()];
    for (auto left = random() % 4; left > 0; --left) {
      path.append("/").append(kNames[random() % kNames.size()]);
    }
    return path;
  };
  const UniqueFd root = OpenToRead(top);
  int found = 0;
  for (int round = 0; round < 40; ++round) {
    for (const char* link : {"l0", "l1", "l2", "a/l0", "a/l1", "a/l3", "a/b/l0"}) {
      std::filesystem::remove(top / link);
      std::filesystem::create_symlink((random() % 2 == 0 ? "/" : "./") + random_path(), top / link);
    }
    for (int i = 0; i < 100; ++i) {
      const std::string path = "/" + random_path();
      const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
      const std::int64_t truth = WhereItLed(UniqueFd{
          static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how))});
      if (truth == -ENOSYS || truth == -EPERM)
        GTEST_SKIP() << "there is no openat2 to compare with";
      if (truth == -EAGAIN) continue;
      ASSERT_EQ(WhereItLed(WalkInRoot(path, root.get())), truth) << path;
      found += truth > 0 ? 1 : 0;
    }
  }
  EXPECT_GT(found, 500);
}

}  // namespace
}  // namespace stackpoll::test
