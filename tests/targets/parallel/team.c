// Of each 20 ms, the main thread works for all and the other for a quarter. With an argument, they
// share out a loop of tiny steps instead, and never wait. On SIGTERM, prints the share of its time
// that each has worked.
#include <signal.h>
#include <stdio.h>

// Each compiler has an omp.h of its own, and the linter has none.
double omp_get_wtime(void);    // NOLINT(readability-identifier-naming)
int omp_get_thread_num(void);  // NOLINT(readability-identifier-naming)

static volatile sig_atomic_t running = 1;
static double worked[2];

static void Stop(int signal) {
  (void)signal;
  running = 0;
}

static void WorkUntil(double end) {
  const double begin = omp_get_wtime();
  double now = begin;
  while (now < end) now = omp_get_wtime();
  worked[omp_get_thread_num()] += now - begin;
}

int main(int argc, char** argv) {
  (void)argv;
  puts("ready");
  (void)fflush(stdout);
  if (argc > 1) {
#pragma omp parallel for num_threads(2) schedule(dynamic)
    for (long i = 0; i < 1L << 60; ++i) __asm__ volatile("");
  }
  (void)signal(SIGTERM, Stop);
  const double first = omp_get_wtime();
  for (double start = first; running; start += 0.02) {
#pragma omp parallel num_threads(2)
    WorkUntil(start + (omp_get_thread_num() == 0 ? 0.02 : 0.005));
  }
  const double all = omp_get_wtime() - first;
  printf("%f %f\n", worked[0] / all, worked[1] / all);
}
