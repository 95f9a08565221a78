// bin/stackpoll of the portable tarball. It becomes libexec/stackpoll, on the machine's own glibc
// if that is new enough, and else on the one in glibc/. Either way the newer of the two runs, which
// is what the machine's own libraries need: the driver's, debuginfod's, and those of NSS.
//
// It sets nothing in the environment, since a launched command would inherit it.
#include <gnu/libc-version.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define STACKPOLL_TEXT(number) #number
#define STACKPOLL_DOTTED(major, minor) STACKPOLL_TEXT(major) "." STACKPOLL_TEXT(minor)

namespace {

constexpr const char* kCarriedGlibc = STACKPOLL_DOTTED(__GLIBC__, __GLIBC_MINOR__);

[[noreturn]] void Fail(const char* action, const char* subject, const char* remedy) {
  constexpr int kExitOwnFailure = 125;
  std::fprintf(stderr, "stackpoll: cannot %s %s: %s; %s\n", action, subject, std::strerror(errno),
               remedy);
  std::exit(kExitOwnFailure);
}

template <typename Element>
Element* Allocate(std::size_t count) {
  void* memory = std::calloc(count, sizeof(Element));
  if (memory == nullptr) Fail("allocate", "memory", "check `ulimit -v`");
  return static_cast<Element*>(memory);
}

const char* Join(const char* head, const char* tail) {
  const std::size_t size = std::strlen(head) + std::strlen(tail) + 1;
  char* text = Allocate<char>(size);
  std::snprintf(text, size, "%s%s", head, tail);
  return text;
}

// The folder that holds bin, however this file was reached.
const char* TopFolder() {
  char* path = Allocate<char>(PATH_MAX);
  if (readlink("/proc/self/exe", path, PATH_MAX - 1) < 0) {
    Fail("read", "/proc/self/exe", "mount /proc");
  }
  for (int level = 0; level < 2; ++level) {
    if (char* slash = std::strrchr(path, '/')) *slash = '\0';
  }
  return path;
}

[[noreturn]] void FailToRun(const char* path) {
  Fail("run", path, "keep the unpacked folder whole; link to bin/stackpoll instead of copying it");
}

[[noreturn]] void Become(const char* path, const char* const* arguments) {
  execv(path, const_cast<char* const*>(arguments));
  FailToRun(path);
}

// --library-path takes the place of LD_LIBRARY_PATH, which may be where the driver is. The loader
// expands $ORIGIN to the program's folder, even if that has a colon in it.
const char* LibraryPath() {
  const char* users = std::getenv("LD_LIBRARY_PATH");
  return users != nullptr && *users != '\0' ? Join("$ORIGIN/../glibc:", users) : "$ORIGIN/../glibc";
}

}  // namespace

int main(int argc, char** argv) {
  const char* top = TopFolder();
  const char* program = Join(top, "/libexec/stackpoll");
  if (strverscmp(gnu_get_libc_version(), kCarriedGlibc) >= 0) Become(program, argv);

  if (access(program, X_OK) != 0) FailToRun(program);
  // A link to the loader, after which the process is named.
  const char* loader = Join(top, "/glibc/stackpoll");
  const char** arguments = Allocate<const char*>(static_cast<std::size_t>(argc) + 5);
  arguments[0] = loader;
  arguments[1] = "--library-path";
  arguments[2] = LibraryPath();
  arguments[3] = program;
  for (int i = 1; i < argc; ++i) arguments[3 + i] = argv[i];
  Become(loader, arguments);
}

// The start-up code of glibc 2.34 and later asks for a new version of this function, and the linker
// sends it here instead. The two differ in who runs constructors, and this program has none.
using Main = int (*)(int, char**, char**);
int OldStart(Main, int, char**, void*, void*, void*, void*) asm("old_start");
asm(".symver old_start, __libc_start_main@GLIBC_2.2.5");

int Start(Main run, int argc, char** argv, void* init, void* fini, void* loader_fini,
          void* stack_end) asm("__wrap___libc_start_main");
int Start(Main run, int argc, char** argv, void* init, void* fini, void* loader_fini,
          void* stack_end) {
  return OldStart(run, argc, argv, init, fini, loader_fini, stack_end);
}
