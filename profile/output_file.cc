#include "profile/output_file.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "profile/reader.h"
#include "profile/writer.h"

namespace stackpoll {
namespace {

Error CannotWrite(const std::string& path, std::string_view cause) {
  return Error(fmt::format("cannot write {}: {}", path, cause), "choose another file with -o");
}

std::string FollowLinks(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::weakly_canonical(path, error);
  return error ? path : real.string();
}

bool IsEmptyProfile(const std::string& path) {
  try {
    return LooksLikeProfile(path) &&
           Database(path, Database::Access::kRead)
                   .QueryNumber(
                       "SELECT finished AND NOT EXISTS (SELECT 1 FROM instants) FROM run") != 0;
  } catch (const DatabaseError&) {
    return false;
  }
}

// A file that is no profile got there through a mistyped -o, and is never replaced.
void KeepIfForeign(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 || LooksLikeProfile(path)) return;
  int number = 1;
  while (access(fmt::format("{}.{}", path, number).c_str(), F_OK) == 0) ++number;
  if (rename(path.c_str(), fmt::format("{}.{}", path, number).c_str()) != 0)
    throw CannotWrite(path, ErrnoText());
}

}  // namespace

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), destination_(FollowLinks(path_)) {
  CheckReplaceable();
  const std::string draft = fmt::format("{}.{:08x}.tmp", destination_, std::random_device{}());
  file_.Reset(open(draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file_) throw CannotWrite(path_, ErrnoText());
  try {
    const ProfileWriter empty_profile(draft);
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
  draft_ = draft;
  // Only a courtesy to a second profiler: where the file system has no locks, this fails.
  flock(file_.get(), LOCK_EX | LOCK_NB);
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::CheckReplaceable() const {
  struct stat status {};
  if (stat(destination_.c_str(), &status) != 0) {
    if (errno == ENOENT) return;
    throw CannotWrite(path_, ErrnoText());
  }
  if (S_ISDIR(status.st_mode)) throw CannotWrite(path_, "it is a directory");
  if (!S_ISREG(status.st_mode)) throw CannotWrite(path_, "it is not a regular file");
  if (access(destination_.c_str(), W_OK) != 0) throw CannotWrite(path_, ErrnoText());
  if (flock(OpenToRead(destination_).get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw CannotWrite(path_, "another stackpoll is recording into it");
  }
  if (stat((destination_ + ".old").c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw CannotWrite(path_,
                      fmt::format("{}.old is in the way of keeping the previous one", path_));
  }
}

void OutputFile::Publish() {
  CheckReplaceable();
  const std::string old = destination_ + ".old";
  const std::string journal = destination_ + "-journal";
  // A profile without samples must not push a real one out.
  if (IsEmptyProfile(destination_)) unlink(destination_.c_str());
  if (access(destination_.c_str(), F_OK) == 0) KeepIfForeign(old);
  kept_previous_ = rename(destination_.c_str(), old.c_str()) == 0;
  if (kept_previous_) {
    // A journal belongs with its file: SQLite would apply it to any other of the same name.
    unlink((old + "-journal").c_str());
    static_cast<void>(rename(journal.c_str(), (old + "-journal").c_str()));
  } else if (errno != ENOENT) {
    throw CannotWrite(path_, "the previous one cannot be kept: " + ErrnoText());
  }
  unlink(journal.c_str());
  if (rename(draft_.c_str(), destination_.c_str()) != 0) throw CannotWrite(path_, ErrnoText());
  draft_.clear();
}

void OutputFile::Demote() const {
  if (!kept_previous_) return;
  const std::string old = destination_ + ".old";
  const std::string aside = destination_ + ".swap";
  std::error_code error;
  for (const auto& [from, to] : {std::pair{destination_, aside},
                                 {old, destination_},
                                 {aside, old},
                                 {old + "-journal", destination_ + "-journal"}}) {
    if (!error) std::filesystem::rename(from, to, error);
  }
}

void OutputFile::Sync() const {
  if (fsync(file_.get()) != 0 && errno != EINVAL) throw CannotWrite(path_, ErrnoText());
}

}  // namespace stackpoll
