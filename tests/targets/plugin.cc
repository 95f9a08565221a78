// A library that a target loads while it is being sampled.
#include "tests/targets/target.h"

extern "C" void PluginWork() {
  SpinFor(5ms);  // The plugin's loop.
}

extern "C" void PluginNothing() {}
