#include "profile/database.h"

#include <sqlite3.h>

#include <filesystem>

#include "base/error.h"

namespace stackpoll {
namespace {

[[noreturn]] void Fail(sqlite3* connection) {
  std::string message = sqlite3_errmsg(connection);
  const int code = sqlite3_errcode(connection) & 0xff;
  const int cause = sqlite3_system_errno(connection);
  if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && cause != 0) message = ErrnoText(cause);
  throw DatabaseError(message);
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
  sqlite3* connection = nullptr;
  // An absolute path is never taken for ":memory:" or a URI.
  const int result = sqlite3_open_v2(
      std::filesystem::absolute(path).c_str(), &connection,
      access == Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE, "unix-none");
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

}  // namespace stackpoll
