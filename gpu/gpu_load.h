#pragma once

namespace stackpoll {

// Whether some GPU has had a kernel running the whole time lately, as it would if one never ends.
// True also if that cannot be told. It asks the driver's management library, not the target.
bool MayHaveEndlessKernel();

}  // namespace stackpoll
