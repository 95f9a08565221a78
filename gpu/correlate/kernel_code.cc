#include "gpu/correlate/kernel_code.h"

#include <fmt/format.h>

#include "gpu/protocol/limits.h"
#include "symbolize/demangle.h"

namespace stackpoll {

// A warp's program counter moves on as it issues an instruction, so that cycle and the fixed wait
// after it are sampled at the next one. After a loop's branch, that is a line which is not running
// at all.
protocol::PcCount AtItsInstruction(protocol::PcCount pc, std::string_view stall) {
  constexpr std::uint64_t kInstructionBytes = 16;
  if ((stall == "selected" || stall == "wait") && pc.offset >= kInstructionBytes) {
    pc.offset -= kInstructionBytes;
  }
  return pc;
}

bool KernelCode::IsInSeparateFunction(const protocol::PcCount& pc,
                                      const std::string& function) const {
  const auto cubin = cubins_.find(pc.crc);
  return cubin != cubins_.end() && cubin->second.IsSeparateFunction(function);
}

Id KernelCode::StackOf(const protocol::PcCount& pc, const std::string& function) {
  const auto cubin = cubins_.find(pc.crc);
  const bool known = cubin != cubins_.end();
  const auto [entry, is_new] =
      stacks_.try_emplace({known ? pc.crc : 0, pc.function, known ? pc.offset : 0}, kNoId);
  if (!is_new) return entry->second;
  if (!known) {
    builder_.Warn(
        {"gpu-no-cubin",
         fmt::format(
             "some kernels have no lines: either their module is over {} MB, as NCCL's is, "
             "or they are in a graph from before the attach and their code is in none of the "
             "program's files; for a graph, launch with `stackpoll record -- COMMAND`",
             protocol::kMaxCubinBytes >> 20U)});
  } else if (cubin->second.debug_build() && !std::exchange(warned_of_debug_build_, true)) {
    builder_.Warn({"gpu-debug-build",
                   fmt::format("kernels such as {:.60} were built with -G, which turns off "
                               "optimisation, so their shares say little about a release build; "
                               "use -lineinfo instead",
                               Demangle(OwningKernel(function)))});
  }
  Cubin nothing{""};
  const SourceFrames frames =
      (known ? cubin->second : nothing).Name(function, CubinOffset{pc.offset});
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const Id id = builder_.InternFrame({.function = frame->function,
                                        .file = frame->file,
                                        .line = frame->line,
                                        .inlined = frame != frames.rbegin()});
    entry->second = builder_.InternStack(entry->second, id);
  }
  return entry->second;
}

}  // namespace stackpoll
