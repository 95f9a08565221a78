#include "base/files/write_error.h"

namespace stackpoll {
namespace {

const char* WriteRemedy(int code) {
  switch (code) {
    case ENOSPC:
      return "free some space, or write elsewhere";
    case EDQUOT:
      return "free some of your quota, or write elsewhere";
    case EFBIG:
      return "raise `ulimit -f`, or write to a file system that takes larger files";
    case EMFILE:
      return "raise `ulimit -Hn`";
    case ENFILE:
      return "ask for fs.file-max to be raised";
    case ENOMEM:
      return "free some memory, or raise `ulimit -v`";
    case ENOENT:
    case ENOTDIR:
      return "make its folder first, or write elsewhere";
    case ENAMETOOLONG:
      return "choose a shorter name";
    case EACCES:
    case EPERM:
      return "check its permissions and those of its folder, or write elsewhere";
    case EIO:
    case ESTALE:
      return "check the disk or the file server, or write elsewhere";
    default:
      return "write elsewhere";
  }
}

}  // namespace

Error WriteError(std::string_view name, int code) {
  return WriteError(name, ErrnoText(code), WriteRemedy(code));
}

Error WriteError(std::string_view name, std::string_view cause, std::string remedy) {
  return Error(std::string{"cannot write "}.append(name).append(": ").append(cause),
               std::move(remedy));
}

}  // namespace stackpoll
