#pragma once

#include <cstdint>

namespace stackpoll {

enum class RuntimeAddress : std::uint64_t {};  // In the target's memory.
enum class ElfAddress : std::uint64_t {};      // As the ELF file states it.
enum class CubinOffset : std::uint64_t {};     // From the start of a GPU function.

constexpr std::uint64_t Raw(RuntimeAddress address) { return static_cast<std::uint64_t>(address); }
constexpr std::uint64_t Raw(ElfAddress address) { return static_cast<std::uint64_t>(address); }
constexpr std::uint64_t Raw(CubinOffset offset) { return static_cast<std::uint64_t>(offset); }

constexpr ElfAddress ToElfAddress(RuntimeAddress address, std::uint64_t load_bias) {
  return ElfAddress{Raw(address) - load_bias};
}
constexpr RuntimeAddress ToRuntimeAddress(ElfAddress address, std::uint64_t load_bias) {
  return RuntimeAddress{Raw(address) + load_bias};
}

}  // namespace stackpoll
