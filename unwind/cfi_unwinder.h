#pragma once

#include <memory>
#include <optional>

#include "elf/debug_files.h"
#include "process/memory/memory_map.h"

namespace stackpoll {

// Has libunwind step out of frames by the modules' unwind records alone: where there is none the
// step fails, rather than going on by a guess. Use from one thread.
class CfiUnwinder {
 public:
  // What the records are applied to.
  class Machine {
   public:
    virtual std::optional<std::uint64_t> ReadStack(std::uint64_t address) = 0;
    // By DWARF number, as it was in the first frame. Asked for only when a record needs it.
    virtual std::optional<std::uint64_t> ReadRegister(std::size_t number) = 0;

   protected:
    ~Machine() = default;
  };

  enum class Step { kStepped, kOutermost, kFailed };

  explicit CfiUnwinder(const DebugSearch& search);
  ~CfiUnwinder();

  // Begins in the machine's frame, whose record is looked up at its pc as that is. The machine and
  // the map must outlive the calls that follow.
  bool Begin(Machine& machine, const MemoryMap& map);

  // `code` holds the current frame's pc.
  Step StepOut(const Mapping& code);
  std::optional<std::uint64_t> Register(std::size_t number);

  // Whether the last step needed memory that is neither on the stack nor in the module.
  bool missed_memory() const;

  // Also those that only .debug_frame lists, once a step has needed that.
  std::optional<FunctionCode> FunctionAt(const Module& module, ElfAddress address) const;

  // For when other code has come to an address that was seen before.
  void ForgetAddresses();

 private:
  class Libunwind;
  std::unique_ptr<Libunwind> libunwind_;
};

}  // namespace stackpoll
