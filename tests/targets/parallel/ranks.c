// Rank 0 works for 15 ms of each step. The others work for as many milliseconds as the argument
// says, and then wait for it.
#include <mpi.h>
#include <stdlib.h>

__attribute__((noinline)) static void Work(double seconds) {
  for (const double end = MPI_Wtime() + seconds; MPI_Wtime() < end;) {
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double seconds = rank == 0 ? 0.015 : strtod(argv[1], NULL) / 1000;
  for (int step = 0; step < 200; ++step) {
    Work(seconds);  // The work.
    int sum = 0;
    MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // The exchange.
  }
  MPI_Finalize();
  return 0;
}
