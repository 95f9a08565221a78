// Samples the calling thread's innermost Python function from a timer's signal, which neither reads
// a moving frame nor is drawn to system calls.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <signal.h>
#include <sys/uio.h>
#include <time.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

enum { kMostTicks = 1 << 16, kPeriodNs = 97003 };

static PyThreadState* thread;
static timer_t timer;
static uintptr_t codes[kMostTicks];
static volatile int ticks;

static uintptr_t InnermostCode(void) {
#if PY_MINOR_VERSION >= 13
  return *(uintptr_t*)thread->current_frame & ~(uintptr_t)3;
#elif PY_MINOR_VERSION >= 11
  // A call of the loop may not have set the frame yet, so it may point anywhere.
  uintptr_t code = 0;
  const struct iovec into = {&code, sizeof code};
  const struct iovec from = {(void*)&thread->cframe->current_frame->f_code, sizeof code};
  process_vm_readv(getpid(), &into, 1, &from, 1, 0);
  return code;
#else
  return (uintptr_t)thread->frame->f_code;
#endif
}

static void OnTick(int number) {
  (void)number;
  if (ticks < kMostTicks) codes[ticks++] = InnermostCode();
}

void StartTimer(void) {
  thread = PyThreadState_Get();
  const struct sigaction action = {.sa_handler = OnTick, .sa_flags = SA_RESTART};
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
  const struct itimerspec period = {{0, kPeriodNs}, {0, kPeriodNs}};
  sigaction(SIGPROF, &action, NULL);
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &period, NULL);
}

int StopTimer(void) {
  timer_delete(timer);
  return ticks;
}

int TicksIn(PyObject* code) {
  int count = 0;
  for (int i = 0; i < ticks; ++i) count += codes[i] == (uintptr_t)code;
  return count;
}
