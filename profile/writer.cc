#include "profile/writer.h"

#include <fmt/format.h>

#include <type_traits>

#include "base/files/write_error.h"
#include "profile/schema.h"

namespace stackpoll {
namespace {

template <typename Row, typename Value>
std::string_view SqlType(const Column<Row, Value>& /*column*/) {
  if (std::is_same_v<Value, std::string>) return "TEXT NOT NULL";
  return std::is_integral_v<Value> ? "INTEGER NOT NULL" : "INTEGER";
}

template <typename Row>
std::string CreateTable() {
  std::string sql = fmt::format("CREATE TABLE {} (", Table<Row>::kName);
  ForEachColumn<Row>([&](const auto& column, int position) {
    sql += fmt::format("{}{} {}", position == 0 ? "" : ", ", column.name, SqlType(column));
  });
  if (Table<Row>::kKey.empty()) return sql + ");";
  return sql + fmt::format(", PRIMARY KEY ({})){};", Table<Row>::kKey,
                           Table<Row>::kKey == "id" ? "" : " WITHOUT ROWID");
}

}  // namespace

ProfileWriter::ProfileWriter(const std::string& path, std::string shown)
    : shown_(std::move(shown)) {
  pending_.run.version = STACKPOLL_VERSION;
  try {
    database_.emplace(path, Database::Access::kWrite);
    // The journal protects against our own death; waiting for the disk would add nothing to that.
    database_->Execute("PRAGMA synchronous = OFF");
    if (database_->QueryNumber("PRAGMA application_id") == kApplicationId) return;
    std::string sql = fmt::format("BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {};",
                                  kApplicationId, kFormatVersion);
    sql += CreateTable<RunRow>();
    ForEachTable(pending_, [&]<typename Row>(std::vector<Row>&) { sql += CreateTable<Row>(); });
    database_->Execute(sql);
    Write(pending_.run);
    database_->Execute("COMMIT");
  } catch (const DatabaseError& error) {
    Fail(error);
  }
}

template <typename Row>
void ProfileWriter::Write(const Row& row) {
  auto insert = inserts_.find(Table<Row>::kName);
  if (insert == inserts_.end()) {
    std::string places;
    ForEachColumn<Row>([&](const auto&, int position) { places += position == 0 ? "?" : ", ?"; });
    const std::string sql =
        fmt::format("INSERT OR REPLACE INTO {} VALUES ({})", Table<Row>::kName, places);
    insert = inserts_.emplace(Table<Row>::kName, database_->Prepare(sql)).first;
  }
  Statement& statement = insert->second;
  ForEachColumn<Row>([&](const auto& column, int at) { statement.Bind(at, row.*column.member); });
  statement.Step();
}

void ProfileWriter::Commit() {
  // By now another profile may have the name, and with it the journal's.
  if (!database_->IsInPlace()) {
    throw WriteError(shown_, "it was moved or removed during the recording",
                     "leave it in place until the recording has ended");
  }
  try {
    database_->Execute("BEGIN");
    Write(pending_.run);
    ForEachTable(pending_, [&](auto& rows) {
      for (const auto& row : rows) Write(row);
      rows.clear();
    });
    database_->Execute("COMMIT");
  } catch (const DatabaseError& error) {
    Fail(error);
  }
}

void ProfileWriter::Fail(const DatabaseError& cause) const {
  if (cause.code() != 0) throw WriteError(shown_, cause.code());
  throw WriteError(shown_, cause.what(), "let no other program change it during the recording");
}

}  // namespace stackpoll
