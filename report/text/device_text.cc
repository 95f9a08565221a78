#include "report/text/device_text.h"

#include <fmt/format.h>

#include "report/text/kernel_text.h"

namespace stackpoll {
namespace {

constexpr double kLeastHeldBack = 0.05;

// Whether the kernels set the pace, and might have had counters.
bool LacksStageOfCounters(const Report& report, const GpuReport& gpu) {
  constexpr double kSampleNs = 250e3;
  if (!report.verdict || !report.verdict->operation || !gpu.device || gpu.device->shared ||
      gpu.kernels.empty() || gpu.kernels[0].shapes.empty() ||
      HasWarning(report.warnings, "gpu-counters-unavailable")) {
    return false;
  }
  return gpu.kernels[0].shapes[0].mean_ns > 2 * kSampleNs &&
         std::ranges::none_of(gpu.kernels, [](const KernelReport& kernel) {
           return !kernel.shapes.empty() && kernel.shapes[0].counters;
         });
}

}  // namespace

std::vector<NamedShare> DeviceShares(const GpuReport& gpu) {
  if (!gpu.device) return {};
  const DeviceReport& device = *gpu.device;
  std::vector<NamedShare> shares;
  const auto add = [&](const std::string& name, const std::optional<Share>& share, double least) {
    if (share && share->fraction >= least) shares.push_back({name, *share});
  };
  const std::string whose = device.shared ? "card's " : "";
  if (device.shared) add("card busy", device.busy, 0);
  add(whose + "memory bandwidth", device.throughputs.memory, 0);
  // GPM knows the pipes, but not how often instructions are issued.
  add(whose + (device.source == device_source::kGpm ? "busiest arithmetic pipe" : "arithmetic"),
      device.throughputs.compute, 0);
  // They also run a few instructions that are no products.
  add(whose + "tensor cores", device.throughputs.tensor, 0.03);
  add("held back by power", device.power, kLeastHeldBack);
  add("held back by heat", device.heat, kLeastHeldBack);
  return shares;
}

bool IsHeldBack(const GpuReport& gpu) {
  const auto shows = [](const std::optional<Share>& share) {
    return share && share->fraction >= kLeastHeldBack;
  };
  return gpu.device && gpu.device->clock_mhz && gpu.device->top_clock_mhz &&
         (shows(gpu.device->power) || shows(gpu.device->heat));
}

std::string DescribeClock(const DeviceReport& device) {
  return fmt::format("{:.0f} of {} MHz", device.clock_mhz.value_or(0),
                     device.top_clock_mhz.value_or(0));
}

std::vector<std::string> DeviceFacts(const GpuReport& gpu) {
  if (!gpu.device) return {};
  const DeviceReport& device = *gpu.device;
  std::vector<std::string> facts;
  if (device.launches_per_s && !device.shared)
    facts.push_back(TwoDigits(*device.launches_per_s) + " kernels a second");
  if (device.clock_mhz && device.top_clock_mhz) facts.push_back(DescribeClock(device));
  if (device.memory_bytes)
    facts.push_back(WithPrefix(static_cast<double>(*device.memory_bytes), "B") + " in use");
  if (device.source == device_source::kCounters) facts.emplace_back("(from PM sampling)");
  if (device.source == device_source::kGpm) facts.emplace_back("(from GPM)");
  if (device.source == device_source::kLoad) facts.emplace_back("(from NVML alone)");
  return facts;
}

std::vector<std::string> DeviceNotes(const Report& report, const GpuReport& gpu) {
  std::vector<std::string> notes;
  if (gpu.device && gpu.device->shared) {
    notes.emplace_back(gpu.is_traced()
                           ? "Another process shares this GPU, and its turns lengthen kernels. "
                             "Counters are of the whole card, so no kernel has its own."
                           : "Another process shares this GPU. Counters are of the whole card, so "
                             "it is unknown whose work they show.");
  }
  const bool is_partial = gpu.samples > 0 && 20 * gpu.samples < 19 * gpu.possible_samples;
  if (is_partial && report.host_samples < report.samples && gpu.is_traced()) {
    notes.push_back(
        fmt::format("Kernels are from {} traced samples, and the host's shares from {} others.",
                    gpu.samples, report.host_samples));
  } else if (is_partial) {
    notes.push_back(fmt::format("These shares are of the {} samples, out of {}, that {}.",
                                gpu.samples, gpu.possible_samples,
                                gpu.is_traced() ? "were traced" : "its counters saw"));
  }
  if (LacksStageOfCounters(report, gpu))
    notes.emplace_back("A default attach of 2 s or more also says what limits each kernel.");
  return notes;
}

}  // namespace stackpoll
