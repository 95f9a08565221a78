// Where tests find what was built, and what is in the source tree.
#pragma once

#include <string>
#include <string_view>

namespace stackpoll::test {

inline constexpr bool kBuiltWithCuda = STACKPOLL_HAS_CUDA;

// Both are found relative to the test program, so a build can be copied to another machine.
std::string Built(std::string_view path);
std::string Source(std::string_view path);

// The number of the one line in a source file that holds `marker`. Throws otherwise.
int LineWith(std::string_view source_path, std::string_view marker);

void WriteFile(const std::string& path, std::string_view contents);

// Whether statistical tests are to run at the size that docs/benchmarks.md states.
bool IsStudy();

// Four standard deviations of a share that is estimated from n independent trials.
double FourSigma(double share, double n);

}  // namespace stackpoll::test
