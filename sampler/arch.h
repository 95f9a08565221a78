// Everything that the sampler knows about the processor. arch_x86_64.cc implements it.
#pragma once

#include <elf.h>
#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#if !defined(__x86_64__)
#error "stackpoll supports x86-64 only"
#endif

namespace stackpoll {

inline constexpr std::string_view kArchitectureName = "x86-64";
inline constexpr int kElfMachine = EM_X86_64;

// A function may keep data, saved registers included, this far below the stack pointer.
inline constexpr std::uint64_t kRedZoneBytes = 128;

// Registers by their DWARF number. Of a blocked thread, /proc tells only sp and pc.
struct Registers {
  static constexpr std::size_t kFramePointer = 6;
  static constexpr std::size_t kStackPointer = 7;
  static constexpr std::size_t kProgramCounter = 16;

  static Registers FromSpAndPc(std::uint64_t sp, std::uint64_t pc);
  static Registers FromPtrace(const user_regs_struct& registers);

  std::uint64_t sp() const { return values[kStackPointer].value_or(0); }
  std::uint64_t pc() const { return values[kProgramCounter].value_or(0); }

  std::array<std::optional<std::uint64_t>, 17> values;
};

// Some calls fail with EINTR when a ptrace stop interrupts them, though no signal handler ran; see
// signal(7). This rewrites such a result so that the kernel reissues the call, unless a real
// handler is about to run. Returns whether it changed `registers`.
bool RepairInterruptedCall(user_regs_struct& registers);

// The code that a signal handler returns to.
std::span<const std::byte> SignalReturnCode();

// Whether `code` ends with a call instruction, as the code before a return address does.
bool EndsWithCall(std::span<const std::byte> code);

// How far the frame pointer is above the stack pointer when `function` is at `offset`, found by
// following its code from the entry. Nothing if that depends on the path taken or on data (alloca).
std::optional<std::uint64_t> FramePointerHeight(std::span<const std::byte> function,
                                                std::size_t offset);

// Where a function that keeps a frame pointer has its return address, relative to that pointer.
inline constexpr std::uint64_t kReturnAddressAboveFramePointer = 8;

}  // namespace stackpoll
