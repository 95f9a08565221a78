#pragma once

namespace stackpoll {

// Reading a mapped file past its end raises SIGBUS, and the target's files can be cut short at any
// time, as `cp` over a library does. After this call, such pages read as zeros.
void SurviveShrinkingFiles();

}  // namespace stackpoll
