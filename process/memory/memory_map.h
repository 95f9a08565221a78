#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/clock.h"
#include "process/memory/module.h"
#include "python/interpreter.h"

namespace stackpoll {

struct Mapping {
  RuntimeAddress start{};
  RuntimeAddress end{};
  bool readable = false;
  bool executable = false;
  bool main_stack = false;
  const Module* module = nullptr;  // Set for code that comes from a file, and for the vDSO.
  std::uint64_t load_bias = 0;

  // Up to `size` bytes of the module's file, as they are loaded at `address`.
  std::span<const std::byte> BytesAt(std::uint64_t address, std::size_t size) const;

  bool operator==(const Mapping&) const = default;
};

struct MappedPython {
  std::shared_ptr<python::Interpreter> interpreter;  // Null if there is none that can be read.
  Mapping code;                                      // All of it.
};

// The target's mappings at one time, in address order.
struct MemoryMap {
  Time read_at;
  std::uint64_t code_version = 0;  // Two maps with the same one have the same executable mappings.
  std::vector<Mapping> mappings;
  MappedPython python;

  const Mapping* Find(RuntimeAddress address) const;
  const Mapping* FindCode(RuntimeAddress address) const;
  // Allows for the main stack having grown since.
  const Mapping* FindStack(RuntimeAddress sp) const;
  // Whether the mapping is a stack and nothing else: the main one, or one above a guard page.
  bool IsWholeStack(const Mapping& mapping) const;
  // The code of the first module whose file name `matches`.
  const Mapping* FindModule(const std::function<bool(std::string_view)>& matches) const;
};

}  // namespace stackpoll
