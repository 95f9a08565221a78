// A library for the loader to put into a target. It disturbs all that a function may, and reports.
#include <unistd.h>

#include <cerrno>
#include <cfenv>
#include <cstdlib>
#include <string_view>

namespace {

void Visit(std::string_view note) {
  void* volatile block = std::malloc(100'000);
  std::free(block);
  std::fesetround(FE_DOWNWARD);
  if (__builtin_cpu_supports("avx")) asm volatile("vzeroall");
  // Long enough for a test to kill the profiler meanwhile.
  if (std::getenv("GUEST_LINGERS") != nullptr) usleep(200'000);
  errno = write(STDOUT_FILENO, note.data(), note.size()) < 0 ? EIO : EDOM;
}

[[gnu::constructor]] void OnLoad() {
  __builtin_cpu_init();
  Visit("loaded\n");
}

}  // namespace

extern "C" void VisitAgain() { Visit("called\n"); }
