#pragma once

#include <map>
#include <optional>
#include <string>

#include "profile/database.h"
#include "profile/profile.h"

namespace stackpoll {

// Writes rows into a profile. They gather in pending(), and reach the file together at Commit(),
// so a file whose writer was killed holds everything up to the last commit.
class ProfileWriter {
 public:
  // `path` is an empty file, or one that an earlier writer left. Failures throw Error, which names
  // the file as `shown`.
  ProfileWriter(const std::string& path, std::string shown);
  explicit ProfileWriter(const std::string& path) : ProfileWriter(path, path) {}

  Profile& pending() { return pending_; }
  void Commit();

 private:
  template <typename Row>
  void Write(const Row& row);
  [[noreturn]] void Fail(const DatabaseError& cause) const;

  std::string shown_;
  std::optional<Database> database_;
  std::map<std::string_view, Statement> inserts_;
  Profile pending_;
};

}  // namespace stackpoll
