// WORK and SPIN rename the functions, for libraries that must differ in nothing else.
#ifndef WORK
#define WORK Work
#define SPIN Spin
#endif

volatile unsigned long turns;
volatile unsigned long limit = -1;

static inline __attribute__((always_inline)) void SPIN(void) {
  for (unsigned long end = turns + limit; turns != end;) ++turns;  // The loop.
}

__attribute__((noinline)) void WORK(void) {
  while (limit != 0) {
    SPIN();  // Calls Spin.
    if (limit != (unsigned long)-1) return;
  }
}

#ifdef WITH_UNUSED
// Where the linker discards this, its lines lie over the addresses of real code.
void Unused(void) { asm(".rept 2000; .loc 1 1; nopl 0(%rax); .endr"); }
#endif
