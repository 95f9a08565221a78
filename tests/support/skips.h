// Ways for a test to say what it has not shown.
#pragma once

#include <functional>
#include <string>

namespace stackpoll::test {

// Marks the running test as skipped, for a part of it that cannot run here. The rest goes on, and
// can still fail it.
void NoteSkippedPart(const std::string& reason);

// For checks that the product is known to fail, always or by chance, because of `fault`. If they
// do, the test is marked as skipped with that text.
void ExpectKnownFault(const std::string& fault, const std::function<void()>& checks);

}  // namespace stackpoll::test
