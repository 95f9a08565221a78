#pragma once

namespace stackpoll {

// The other end of an IsolatedSymbolizer. Returns the exit status when that has gone.
int RunSymbolizerHelper();

}  // namespace stackpoll
