#include "profile/reader.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/files/files.h"
#include "base/files/temporary_directory.h"
#include "base/secrets/secrets.h"
#include "profile/database.h"
#include "profile/schema.h"
#include "profile/validate.h"

namespace stackpoll {
namespace {

namespace fs = std::filesystem;

template <typename Row>
std::string ColumnsIn(std::int64_t version) {
  std::string names;
  ForEachColumn<Row>([&](const auto& column, int position) {
    const bool there =
        FirstVersionWith(fmt::format("{}.{}", Table<Row>::kName, column.name)) <= version;
    constexpr bool kNullable = requires(Row row) { (row.*column.member).has_value(); };
    constexpr bool kText = requires(Row row) { (row.*column.member).c_str(); };
    const std::string_view absent = kNullable ? "NULL" : (kText ? "''" : "0");
    names.append(position == 0 ? "" : ", ").append(there ? column.name : absent);
  });
  return names;
}

template <typename Row>
void ReadTable(Database& database, std::int64_t version, std::vector<Row>& rows) {
  if (FirstVersionWith(Table<Row>::kName) > version) return;
  Statement query = database.Prepare(
      fmt::format("SELECT {} FROM {} ORDER BY {}", ColumnsIn<Row>(version), Table<Row>::kName,
                  Table<Row>::kKey.empty() ? "rowid" : Table<Row>::kKey));
  while (query.Step()) {
    Row& row = rows.emplace_back();
    ForEachColumn<Row>([&](const auto& column, int at) { query.Read(at, row.*column.member); });
  }
}

// For a file that has only their number. A stall leaves a long gap, so gaps weigh by their squares.
void PlaceMissedInstants(Profile& profile) {
  const auto weight = [&](const InstantRow& row) {
    const std::int64_t before = row.id > 0 ? profile.instants[Index(row.id - 1)].time_ns : 0;
    return std::pow(static_cast<double>(row.time_ns - before), 2) + 1;
  };
  double all = 0;
  for (const InstantRow& row : profile.instants) all += weight(row);
  double so_far = 0;
  std::int64_t placed = 0;
  for (InstantRow& row : profile.instants) {
    so_far += weight(row);
    row.missed = std::llround(static_cast<double>(profile.run.missed) * so_far / all) - placed;
    placed += row.missed;
  }
}

Profile ReadDatabase(const std::string& path, Database::Access access, const std::string& shown) {
  Database database(path, access);
  // SQLite then keeps the index of a write-ahead log in its own memory.
  if (access == Database::Access::kWrite) database.Execute("PRAGMA locking_mode = EXCLUSIVE");
  const std::int64_t version = database.QueryNumber("PRAGMA user_version");
  if (version > kFormatVersion) {
    throw Error(fmt::format("{} has format version {}, and this stackpoll reads up to {}", shown,
                            version, kFormatVersion),
                "upgrade stackpoll");
  }
  // SQLite notices missing pages, but reads the missing part of a last page as zeros.
  const std::int64_t size =
      database.QueryNumber("PRAGMA page_count") * database.QueryNumber("PRAGMA page_size");
  if (static_cast<std::int64_t>(fs::file_size(path)) < size && !fs::exists(path + "-wal")) {
    throw DatabaseError("it ends early");
  }

  Profile profile;
  std::vector<RunRow> runs;
  ReadTable(database, version, runs);
  if (runs.size() != 1) throw DatabaseError("the run table does not have one row");
  profile.run = runs.front();
  if (version < FirstVersionWith("run.started_unix_ns")) {
    constexpr std::int64_t kNsPerSecond = 1'000'000'000;
    profile.run.started_unix_ns =
        kNsPerSecond *
        std::clamp<std::int64_t>(profile.run.started_unix_s, 0, INT64_MAX / kNsPerSecond);
  }
  profile.has_thread_gpus = version >= FirstVersionWith(Table<ThreadGpuRow>::kName);
  ForEachTable(profile, [&](auto& rows) { ReadTable(database, version, rows); });
  if (const auto fault = FindInconsistency(profile)) throw DatabaseError(*fault);
  profile.marks_samples = version >= FirstVersionWith("samples.uncertain");
  if (!profile.marks_samples) {
    for (InstantRow& instant : profile.instants) instant.uncertain |= instant.IsLate();
  }
  if (version < FirstVersionWith("instants.missed_before")) PlaceMissedInstants(profile);
  // Up to release 0.4, they were stored as they were.
  for (ProcessRow& process : profile.processes) process.command = MaskSecrets(process.command);
  return profile;
}

// We never write one, but a user's SQLite tool may have turned to it.
bool UsesWriteAheadLog(const std::string& path) {
  constexpr off_t kVersionOffset = 19;
  char version = 0;
  return pread(OpenRegularFile(path).get(), &version, 1, kVersionOffset) == 1 && version == 2;
}

// A journal means that a commit was cut off, or is under way. Rolling it back writes to the file,
// which may be read-only or still belong to a running profiler, so that is done to a copy. A
// write-ahead log cannot be read without writing either.
Profile ReadWithJournal(const std::string& path, const std::string& journal) {
  const TemporaryDirectory directory;
  const std::string copy = directory.path() / "profile";
  fs::copy_file(path, copy);
  fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add);
  const bool logged = UsesWriteAheadLog(copy);
  const auto bytes = ReadFile(logged ? fs::canonical(path).string() + "-wal" : journal);
  if (!bytes && !logged) return ReadDatabase(path, Database::Access::kRead, path);
  const UniqueFd file{creat((logged ? copy + "-wal" : JournalOf(copy)).c_str(), 0600)};
  if (!WriteAll(file.get(), bytes.value_or(""))) {
    throw std::system_error(errno, std::generic_category());
  }
  return ReadDatabase(copy, Database::Access::kWrite, path);
}

// A reader takes no lock, so a commit by a profiler that is still running can get in the way.
Profile ReadPerhapsGrowing(const std::string& path) {
  const std::string journal = JournalOf(fs::canonical(path));
  for (int attempts_left = 5;; --attempts_left) {
    const fs::file_time_type written = fs::last_write_time(path);
    try {
      if (fs::exists(journal) || UsesWriteAheadLog(path)) return ReadWithJournal(path, journal);
      return ReadDatabase(path, Database::Access::kRead, path);
    } catch (const DatabaseError&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      const bool changing = fs::last_write_time(path) != written || fs::exists(journal);
      if (!changing || attempts_left == 0) throw;
    }
  }
}

}  // namespace

bool LooksLikeProfile(const std::string& path) {
  constexpr std::size_t kApplicationIdOffset = 68;
  std::array<char, kApplicationIdOffset + 4> bytes{};
  const ssize_t count = read(OpenRegularFile(path).get(), bytes.data(), bytes.size());
  const std::string_view header(bytes.data(), count < 0 ? 0 : static_cast<std::size_t>(count));
  return header.starts_with("SQLite format 3") &&
         (header.size() < bytes.size() || header.ends_with("SPOL"));
}

Profile ReadProfile(const std::string& path) {
  if (!OpenRegularFile(path)) {
    throw Error(fmt::format("cannot open {}: {}", path,
                            errno == EINVAL ? "not a regular file" : ErrnoText()),
                "name a profile that you can read, or record one with `stackpoll PID`");
  }
  if (!LooksLikeProfile(path)) {
    throw Error(fmt::format("{} is not a stackpoll profile", path),
                "name a file that `stackpoll record` wrote");
  }
  try {
    return ReadPerhapsGrowing(path);
  } catch (const DatabaseError& error) {
    if (error.code() != 0) {
      throw Error(fmt::format("cannot read {}: {}", path, error.what()),
                  "check `ulimit -a` and its disk, or copy it elsewhere with any journal");
    }
    throw Error(fmt::format("{} is damaged or cut short: {}", path, error.what()),
                "copy it again from where it was recorded, or record a new one");
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot recover {} from its journal: {}", path, error.code().message()),
                "set TMPDIR to a folder with room for a copy of it");
  }
}

}  // namespace stackpoll
