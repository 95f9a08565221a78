// Closes inherited descriptors, so that we do not hold open another's pipes, sockets and locks.
#pragma once

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <span>

namespace stackpoll {

// This and CloseAllBut make nothing but system calls, so the child of a process with threads may
// use them.
template <typename Visit>
void ForEachName(int folder, Visit visit) {
  alignas(dirent64) std::array<char, 4096> entries{};
  lseek(folder, 0, SEEK_SET);
  for (long size = 0;
       (size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      visit(entry->d_name);
      at += entry->d_reclen;
    }
  }
}

void CloseAllBut(std::span<const int> kept);

// Closes the pipes and sockets that this process inherited, except for stderr. Regular files stay
// open, since closing one would drop the locks that the process has on it.
void DropInheritedPipes();

}  // namespace stackpoll
