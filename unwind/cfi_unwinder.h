#pragma once

#include <memory>
#include <optional>

#include "elf/debug_files.h"
#include "process/memory/memory_map.h"

namespace stackpoll {

// Has libunwind step out of frames by the modules' call frame information (CFI) alone. Where there
// is no FDE the step fails, rather than guessing. Use from one thread.
class CfiUnwinder {
 public:
  // The registers and stack that the CFI is applied to.
  class Machine {
   public:
    virtual std::optional<std::uint64_t> ReadStack(std::uint64_t address) = 0;
    // By DWARF number, as it was in the first frame. Asked for only when an FDE needs it.
    virtual std::optional<std::uint64_t> ReadRegister(std::size_t number) = 0;

   protected:
    ~Machine() = default;
  };

  enum class Step { kStepped, kOutermost, kFailed };

  explicit CfiUnwinder(const DebugSearch& search);
  ~CfiUnwinder();

  // Begins in the machine's frame, whose FDE is looked up at its pc as that is. The machine and the
  // map must outlive the calls that follow.
  bool Begin(Machine& machine, const MemoryMap& map);

  // `code` holds the current frame's pc.
  Step StepOut(const Mapping& code);
  std::optional<std::uint64_t> Register(std::size_t number);

  // Whether the last step needed memory that is neither on the stack nor in the module.
  bool missed_memory() const;

  // As Module::FunctionAt(), plus the functions that only .debug_frame lists, once a step has
  // loaded that.
  std::optional<FunctionCode> FunctionAt(const Module& module, ElfAddress address) const;

  // Call when different code has been mapped at an address that was seen before.
  void ForgetAddresses();

 private:
  class Libunwind;
  std::unique_ptr<Libunwind> libunwind_;
};

}  // namespace stackpoll
