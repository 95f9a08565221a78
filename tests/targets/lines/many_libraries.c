// Loads libs/1.so to libs/N.so, which are built from work.c, and works in each in turn.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  enum { kMost = 2000 };
  static void (*work[kMost])(void);
  const int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
  if (count < 1 || count > kMost) return 1;
  for (int i = 0; i < count; ++i) {
    char path[32];
    (void)snprintf(path, sizeof path, "./libs/%d.so", i + 1);
    void* library = dlopen(path, RTLD_NOW);
    if (library == NULL) return 1;
    *(unsigned long*)dlsym(library, "limit") = 20000;
    *(void**)&work[i] = dlsym(library, "Work");
  }
  puts("ready");
  fflush(stdout);
  for (int i = 0;; i = (i + 1) % count) work[i]();
}
