#include "profile/sqlite_vfs.h"

#include <sqlite3.h>

#include <cerrno>

#include "base/files/draft.h"

namespace stackpoll {
namespace {

thread_local int write_errno = 0;

sqlite3_vfs& LocklessVfs() {
  static sqlite3_vfs* const vfs = sqlite3_vfs_find("unix-none");
  return *vfs;
}

// SQLite would follow /proc/self/fd/N to the folder's name, and gives up on one of 500 bytes.
int KeepPathname(sqlite3_vfs* /*vfs*/, const char* path, int size, char* out) {
  sqlite3_snprintf(size, out, "%s", path);
  return SQLITE_OK;
}

// Without locks, a database and its journal have the same methods.
const sqlite3_io_methods* NotingWriteErrors(const sqlite3_io_methods& lockless) {
  static const auto write = lockless.xWrite;
  static const sqlite3_io_methods methods = [&] {
    sqlite3_io_methods noting = lockless;
    noting.xWrite = [](sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
      const int result = write(file, bytes, size, offset);
      if (result == SQLITE_IOERR_WRITE) write_errno = errno;
      return result;
    };
    return noting;
  }();
  return &methods;
}

// SQLite would write its journal into any file that has the name, and as root give that file to the
// database's owner.
int OpenWithNewJournal(sqlite3_vfs* /*vfs*/, const char* path, sqlite3_file* file, int flags,
                       int* out_flags) {
  constexpr int kNewJournal = SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_CREATE;
  if ((flags & kNewJournal) == kNewJournal) {
    unlink(path);
    if (!CreatePrivateFile(path)) {
      write_errno = errno;
      file->pMethods = nullptr;
      return SQLITE_CANTOPEN;
    }
  }
  const int result = LocklessVfs().xOpen(&LocklessVfs(), path, file, flags, out_flags);
  if (result == SQLITE_OK) file->pMethods = NotingWriteErrors(*file->pMethods);
  return result;
}

}  // namespace

const char* ProfileVfs() {
  static sqlite3_vfs vfs;
  [[maybe_unused]] static const int registered = [] {
    vfs = LocklessVfs();
    vfs.zName = "stackpoll";
    vfs.xFullPathname = KeepPathname;
    vfs.xOpen = OpenWithNewJournal;
    return sqlite3_vfs_register(&vfs, 0);
  }();
  return vfs.zName;
}

int TakeWriteError() { return std::exchange(write_errno, 0); }

}  // namespace stackpoll
