#pragma once

#include "base/clock.h"

namespace stackpoll {

// How long this machine takes to set a core's timer and take that back: see "The time around a
// sleep" in docs/design/capture.md.
Duration MeasureTimerCost();

}  // namespace stackpoll
