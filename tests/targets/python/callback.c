// A library of the user's, between two Python frames.
#include <stdint.h>

static char data[4096];

void CallBack(void (*function)(void)) {
  // Ordinary locals can begin like the frame of a signal that came from another stack, in `data`.
  _Alignas(16) volatile uintptr_t locals[32] = {
      7, 0, (uintptr_t)(data + sizeof data), 0, (uintptr_t)&function, [20] = (uintptr_t)data};
  function();  // Calls Python.
  (void)locals[0];
}
