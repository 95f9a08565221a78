#include "profile/database.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files/files.h"
#include "profile/sqlite_vfs.h"

namespace stackpoll {
namespace {

[[noreturn]] void FailWith(int cause) { throw DatabaseError(ErrnoText(cause), cause); }

[[noreturn]] void Fail(sqlite3* connection) {
  if (const int cause = TakeWriteError()) FailWith(cause);
  const int code = sqlite3_errcode(connection) & 0xff;
  if (code == SQLITE_FULL) FailWith(ENOSPC);
  if (code == SQLITE_NOMEM) FailWith(ENOMEM);
  const int cause = sqlite3_system_errno(connection);
  if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && cause != 0) FailWith(cause);
  throw DatabaseError(sqlite3_errmsg(connection));
}

// SQLite's RESERVED lock. It is on a byte that holds no data, so it bars no read or write where
// locks are mandatory, as on SMB. flock covers the whole file there.
struct flock ReservedLock(short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = 0x40000001, .l_len = 1};
}

}  // namespace

Statement::Statement(sqlite3_stmt* statement) : statement_(statement, sqlite3_finalize) {}

void Statement::Bind(int position, std::int64_t value) {
  sqlite3_bind_int64(statement_.get(), position + 1, value);
}

void Statement::Bind(int position, const std::optional<std::int64_t>& value) {
  if (value) return Bind(position, *value);
  sqlite3_bind_null(statement_.get(), position + 1);
}

void Statement::Bind(int position, const std::string& value) {
  sqlite3_bind_text64(statement_.get(), position + 1, value.data(), value.size(), SQLITE_STATIC,
                      SQLITE_UTF8);
}

bool Statement::Step() {
  const int result = sqlite3_step(statement_.get());
  if (result == SQLITE_ROW) return true;
  sqlite3_reset(statement_.get());
  if (result != SQLITE_DONE) Fail(sqlite3_db_handle(statement_.get()));
  return false;
}

void Statement::Read(int position, std::int64_t& value) {
  if (sqlite3_column_type(statement_.get(), position) != SQLITE_INTEGER) {
    throw DatabaseError(std::string(sqlite3_column_name(statement_.get(), position)) +
                        " holds something other than an integer");
  }
  value = sqlite3_column_int64(statement_.get(), position);
}

void Statement::Read(int position, bool& value) {
  value = sqlite3_column_int64(statement_.get(), position) != 0;
}

void Statement::Read(int position, std::optional<std::int64_t>& value) {
  value.reset();
  if (sqlite3_column_type(statement_.get(), position) != SQLITE_NULL) {
    Read(position, value.emplace());
  }
}

void Statement::Read(int position, std::string& value) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), position));
  const auto size = static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), position));
  value = bytes != nullptr ? std::string(bytes, size) : "";
}

Database::Database(const std::string& path, Access access)
    : connection_(nullptr, sqlite3_close_v2) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) FailWith(error.value());
  folder_.Reset(open(real.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  name_ = "/proc/self/fd/" + std::to_string(folder_.get()) + "/" + real.filename().string();
  if (folder_) file_.Reset(open(name_.c_str(), O_PATH | O_CLOEXEC));
  if (!file_) FailWith(errno);
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(
      name_.c_str(), &connection,
      access == Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE, ProfileVfs());
  connection_.reset(connection);
  if (result != SQLITE_OK) Fail(connection);
  // A profile may come from anyone, and must not bring code of its own.
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER,
                            SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
    sqlite3_db_config(connection, feature, 0, nullptr);
  }
}

void Database::Execute(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    Fail(connection_.get());
  }
}

Statement Database::Prepare(const std::string& sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
    Fail(connection_.get());
  }
  return Statement(statement);
}

std::int64_t Database::QueryNumber(const std::string& sql) {
  Statement query = Prepare(sql);
  std::int64_t value = 0;
  if (query.Step()) query.Read(0, value);
  return value;
}

bool Database::IsInPlace() const {
  struct stat named {};
  struct stat opened {};
  if (lstat(name_.c_str(), &named) != 0) return errno != ENOENT;
  return fstat(file_.get(), &opened) == 0 && named.st_ino == opened.st_ino;
}

bool LooksLikeJournal(const std::string& path) {
  using Magic = std::array<unsigned char, 8>;
  constexpr Magic kMagic = {0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7};
  Magic start{};
  // It is zeros in a journal that is not in force.
  return read(OpenRegularFile(path).get(), start.data(), start.size()) >= 0 &&
         (start == kMagic || start == Magic{});
}

// A lock of the open file: one of the process would go when any other descriptor of it is closed.
void ReserveDatabase(int fd) {
  struct flock lock = ReservedLock(F_WRLCK);
  fcntl(fd, F_OFD_SETLK, &lock);
}

bool IsDatabaseReserved(int fd) {
  struct flock lock = ReservedLock(F_RDLCK);
  return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace stackpoll
