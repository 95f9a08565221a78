// Spins in code that it has generated, and has named in its perf map.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
  void* code = mmap(NULL, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\xeb\xfe", 2);  // jmp .
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx 10 replaced since\nnonsense\n%lx 2 JS:*hot loop.js:1\n", (long)code,
          (long)code);
  fclose(map);
  puts("ready");
  fflush(stdout);
  ((void (*)(void))code)();
}
