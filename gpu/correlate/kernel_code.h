#pragma once

#include <map>
#include <string>
#include <tuple>

#include "gpu/protocol/protocol.h"
#include "profile/builder.h"
#include "symbolize/cuda/cubin.h"

namespace stackpoll {

// Corrects a PC sample's skid, which depends on its stall reason.
protocol::PcCount AtItsInstruction(protocol::PcCount pc, std::string_view stall);

// Turns the PCs of samples into stacks, and symbolizes each distinct PC once.
class KernelCode {
 public:
  explicit KernelCode(ProfileBuilder& builder) : builder_(builder) {}

  void Add(protocol::CubinImage&& image) { cubins_.try_emplace(image.crc, std::move(image.bytes)); }

  // `function` is the name that `pc` gives by number.
  Id StackOf(const protocol::PcCount& pc, const std::string& function);
  bool IsInSeparateFunction(const protocol::PcCount& pc, const std::string& function) const;

 private:
  ProfileBuilder& builder_;
  std::map<std::uint64_t, Cubin> cubins_;
  std::map<std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>, Id> stacks_;
  bool warned_of_debug_build_ = false;
};

}  // namespace stackpoll
