// The C library, and the rest of what every program on Linux has.
#pragma once

#include <string_view>

namespace stackpoll {

// Each takes a file's name or path.
bool IsLibc(std::string_view module);
bool IsLibcOrVdso(std::string_view module);
bool IsLoader(std::string_view module);
bool IsMathLibrary(std::string_view module);

// Whether a source file or a module is where the system or a package manager installs them.
bool IsSystemPath(std::string_view path);

// glibc's own name for nanosleep is __GI___nanosleep.
std::string_view PublicName(std::string_view function);

// Start-up code and PLT entries, which are linked into the user's own file.
bool IsLinkerGlue(std::string_view function);

// Functions of libc that hold none of its locks while they are on the stack.
bool HoldsNoLibcLock(std::string_view function);
// Whether it may be part of a replacement for libc's allocator. `symbol` is mangled.
bool MayBeAllocator(std::string_view symbol, std::string_view module);

// What a loop may call, and still do nothing but wait. The first sleep or yield, and the second
// read a clock or an error code.
bool IsPause(std::string_view function);
bool IsTrivialCall(std::string_view function);

}  // namespace stackpoll
