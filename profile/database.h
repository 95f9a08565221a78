// Ownership and error handling around the few SQLite calls that the profile needs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "base/unique_fd.h"

struct sqlite3;
struct sqlite3_stmt;

namespace stackpoll {

// SQLite's own words. The reader and the writer turn it into an Error.
class DatabaseError : public std::runtime_error {
 public:
  explicit DatabaseError(const std::string& message, int code = 0)
      : std::runtime_error(message), code_(code) {}

  // The errno behind it, or 0.
  int code() const { return code_; }

 private:
  int code_;
};

class Statement {
 public:
  explicit Statement(sqlite3_stmt* statement);

  // Positions count from 0. A bound string must live until the next Step().
  void Bind(int position, std::int64_t value);
  void Bind(int position, bool value) { Bind(position, std::int64_t{value ? 1 : 0}); }
  void Bind(int position, const std::optional<std::int64_t>& value);
  void Bind(int position, const std::string& value);

  // Returns whether there is a row. After the last one the statement can be used again.
  bool Step();

  void Read(int position, std::int64_t& value);
  void Read(int position, bool& value);
  void Read(int position, std::optional<std::int64_t>& value);
  void Read(int position, std::string& value);

 private:
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

// Needs no locks, since cluster file systems often have none. One process writes a file, once.
class Database {
 public:
  enum class Access { kRead, kWrite };
  Database(const std::string& path, Access access);

  void Execute(const std::string& sql);
  Statement Prepare(const std::string& sql);
  std::int64_t QueryNumber(const std::string& sql);

  // Whether the file still has its name in its folder, which is that of its journal too.
  bool IsInPlace() const;

 private:
  UniqueFd folder_;
  std::string name_;  // Through `folder_`.
  UniqueFd file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

inline std::string JournalOf(const std::string& path) { return path + "-journal"; }
bool LooksLikeJournal(const std::string& path);

// Tells other users of SQLite that the file is being written, for as long as `fd` is open. They can
// still read it, but neither write to it nor roll its journal back. Does nothing where there are
// no locks.
void ReserveDatabase(int fd);
bool IsDatabaseReserved(int fd);

}  // namespace stackpoll
