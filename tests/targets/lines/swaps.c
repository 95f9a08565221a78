// Loads the two libraries that it is given in turn, and spends as long in each. The first has
// WorkA, and the second WorkB. Exits with 1 unless both come to one address.
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

static long Milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void* Use(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW);
  void (*work)(void) = (void (*)(void))dlsym(library, name);
  *(unsigned long*)dlsym(library, "limit") = 10000;
  for (long turn = Milliseconds() / 50; Milliseconds() / 50 == turn;) work();
  dlclose(library);
  return (void*)work;
}

__attribute__((noinline)) void* UseA(const char* path) { return Use(path, "WorkA"); }
__attribute__((noinline)) void* UseB(const char* path) { return Use(path, "WorkB"); }

int main(int argc, char** argv) {
  puts("ready");
  fflush(stdout);
  while (argc == 3 && UseA(argv[1]) == UseB(argv[2])) {
  }
  return 1;
}
