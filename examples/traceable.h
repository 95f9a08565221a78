#pragma once

#include <sys/prctl.h>

// Where Yama is on, as on Ubuntu, a process can be traced only by its ancestors unless it says
// otherwise. This lets the demo run there without sudo; a real program needs no such call.
inline void AllowAttach() { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }
