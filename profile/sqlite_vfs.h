// How SQLite reaches our files: without locks, by paths of any length, with private journals.
#pragma once

namespace stackpoll {

// The name of the VFS, which is registered at the first call. It takes a path as it is given, and
// does not follow a link at its end.
const char* ProfileVfs();

// The errno of this thread's last failure to write, or to make a journal, once. SQLite's own is
// often that of a later call, or 0.
int TakeWriteError();

}  // namespace stackpoll
