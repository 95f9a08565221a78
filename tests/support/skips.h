// Ways for a test to say what it has not shown.
#pragma once

#include <string>

namespace stackpoll::test {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kUnderAsan = true;
#else
inline constexpr bool kUnderAsan = false;
#endif
#ifdef __SANITIZE_THREAD__
inline constexpr bool kUnderTsan = true;
#else
inline constexpr bool kUnderTsan = false;
#endif
inline constexpr bool kUnderSanitizer = kUnderAsan || kUnderTsan;

// Marks the running test as skipped, for a part of it that cannot run here. The rest goes on, and
// can still fail it.
void NoteSkippedPart(const std::string& reason);

}  // namespace stackpoll::test
