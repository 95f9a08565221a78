// Spends 0.4 s on one line, and on another as many tenths of a second as its argument says.
#include <stdlib.h>
#include <time.h>

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

__attribute__((noinline)) static void Spin(double seconds) {
  for (const double end = Now() + seconds; Now() < end;) {
  }
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  Spin(0.4);                         // The kept part.
  Spin(strtod(argv[1], NULL) / 10);  // The tuned part.
  return 0;
}
