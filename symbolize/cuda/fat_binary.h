#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace stackpoll {

// A cubin as nvcc packs it into a program.
struct PackedCubin {
  std::uint32_t architecture = 0;  // 90 for sm_90.
  std::uint64_t flags = 0;
  std::uint64_t unpacked_size = 0;
  std::span<const std::byte> bytes;

  // Empty if it is damaged.
  std::string Unpack() const;
};

// The cubins in the contents of an .nv_fatbin section, which is untrusted.
std::vector<PackedCubin> CubinsIn(std::span<const std::byte> section);

}  // namespace stackpoll
