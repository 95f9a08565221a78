// With work.c, a program that tests build in many ways. It stays on one line, under known calls.
#include <stdio.h>

void Work(void);

int main(void) {
  puts("ready");
  fflush(stdout);
  Work();  // Calls Work.
  return 0;
}
