#include "profile/output_file.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/files/files.h"
#include "base/files/write_error.h"
#include "profile/reader.h"
#include "profile/writer.h"

namespace stackpoll {
namespace {

std::optional<struct stat> StatusOf(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::optional{status} : std::nullopt;
}

std::string DestinationOf(const std::string& path) {
  const std::optional<std::string> destination = FollowOutputLinks(path);
  if (!destination) throw WriteError(path, "it is not a regular file");
  if (*destination != path && !StatusOf(*destination)) {
    throw WriteError(path, fmt::format("it is a link to {}, which does not exist", *destination),
                     "remove the link, or give -o the file's own name");
  }
  return *destination;
}

// In a folder that users share, the backup may be another's, which we cannot even look at.
std::string BackupOf(const std::string& path) {
  const std::string usual = path + ".old";
  const bool closed = !OpenRegularFile(usual) && errno == EACCES;
  return closed ? fmt::format("{}.{}", usual, geteuid()) : usual;
}

// Whether nothing is lost with the file: it is empty, as mktemp leaves one, or has no samples.
bool HoldsNothing(const std::string& path) {
  const std::optional<struct stat> status = StatusOf(path);
  if (!status || (S_ISREG(status->st_mode) && status->st_size == 0)) return true;
  try {
    return LooksLikeProfile(path) &&
           Database(path, Database::Access::kRead)
                   .QueryNumber(
                       "SELECT finished AND NOT EXISTS (SELECT 1 FROM instants) FROM run") != 0;
  } catch (const DatabaseError&) {
    return false;
  }
}

// What keeps us from replacing the file at `path`. One that is empty, or that `is_ours`, can go.
std::optional<std::string> FindObstacle(const std::string& path,
                                        bool (*is_ours)(const std::string&)) {
  const std::optional<struct stat> status = StatusOf(path);
  if (!status) return std::nullopt;
  if (S_ISDIR(status->st_mode)) return "is a directory";
  if (!S_ISREG(status->st_mode)) return "is not a regular file";
  if (status->st_size == 0) return std::nullopt;
  if (!OpenRegularFile(path)) return "cannot be read: " + ErrnoText();
  return is_ours(path) ? std::nullopt : std::optional{"is not a stackpoll profile"};
}

// An earlier profile may be open to all. Its owner can change that, and so can root.
void CloseToOthers(const std::string& path) {
  const UniqueFd file{open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  if (IsOpenToSudoUser(path, status)) GiveToSudoUser(file.get());
  fchmod(file.get(), status.st_mode & kOwnerOnly);
}

// A journal belongs with its file: SQLite would apply it to any other of the same name.
bool MoveProfile(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) return false;
  unlink(JournalOf(to).c_str());
  static_cast<void>(rename(JournalOf(from).c_str(), JournalOf(to).c_str()));
  return true;
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      destination_(DestinationOf(path_)),
      backup_(BackupOf(destination_)),
      draft_(destination_) {
  const int failure = errno;
  CheckReplaceable();
  if (!draft_) throw WriteError(path_, failure);
  GiveToSudoUser(draft_.fd());
  const ProfileWriter empty_profile(draft_.path(), path_);
  ReserveDatabase(draft_.fd());
}

void OutputFile::CheckReplaceable() const {
  if (const auto obstacle = FindObstacle(destination_, LooksLikeProfile)) {
    throw WriteError(path_, "it " + *obstacle);
  }
  if (access(destination_.c_str(), W_OK) != 0 && errno != ENOENT) throw WriteError(path_);
  if (IsDatabaseReserved(OpenRegularFile(destination_).get())) {
    throw WriteError(path_, "another stackpoll is recording into it");
  }
  const auto check = [&](const std::string& other, bool (*is_ours)(const std::string&)) {
    if (!StatusOf(other) && errno == ENAMETOOLONG) throw WriteError(path_);
    if (const auto obstacle = FindObstacle(other, is_ours)) {
      throw WriteError(path_, fmt::format("{} is in the way, and {}", other, *obstacle),
                       "move it, or choose another file with -o");
    }
  };
  check(JournalOf(destination_), LooksLikeJournal);
  if (HoldsNothing(destination_)) return;
  check(backup_, LooksLikeProfile);
  check(JournalOf(backup_), LooksLikeJournal);
}

void OutputFile::Publish() {
  CheckReplaceable();
  // A profile without samples must not push a real one out.
  kept_previous_ = !HoldsNothing(destination_);
  if (kept_previous_) {
    if (!MoveProfile(destination_, backup_)) throw WriteError(backup_);
    CloseToOthers(backup_);
    CloseToOthers(JournalOf(backup_));
  }
  unlink(JournalOf(destination_).c_str());
  if (!draft_.Publish()) throw WriteError(path_);
}

void OutputFile::Demote() const {
  const std::string aside = UnusedNameBeside(destination_);
  if (!kept_previous_ || !MoveProfile(destination_, aside)) return;
  MoveProfile(aside, MoveProfile(backup_, destination_) ? backup_ : destination_);
}

void OutputFile::Sync() const {
  if (fsync(draft_.fd()) != 0 && errno != EINVAL) throw WriteError(path_);
}

}  // namespace stackpoll
