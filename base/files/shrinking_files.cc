#include "base/files/shrinking_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace stackpoll {
namespace {

void ReplaceMissingPage(int signal, siginfo_t* info, void* /*context*/) {
  const auto size = static_cast<std::uintptr_t>(getpagesize());
  void* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(info->si_addr) & -size);
  if (info->si_code == BUS_ADRERR &&
      mmap(page, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page) {
    return;
  }
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(raise(signal));
}

}  // namespace

void SurviveShrinkingFiles() {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action {};
    action.sa_sigaction = ReplaceMissingPage;
    action.sa_flags = SA_SIGINFO;
    return sigaction(SIGBUS, &action, nullptr);
  }();
}

}  // namespace stackpoll
