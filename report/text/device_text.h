// What the text report and the page say of a whole card, and of a recording's stages.
#pragma once

#include <string>
#include <vector>

#include "analysis/report.h"

namespace stackpoll {

// Each with the words that go before it.
std::vector<NamedShare> DeviceShares(const GpuReport& gpu);

// Its clock, memory and launches, and where the figures are from.
std::vector<std::string> DeviceFacts(const GpuReport& gpu);

// What a reader must know of its figures: that it is shared, or seen for only a stage.
std::vector<std::string> DeviceNotes(const Report& report, const GpuReport& gpu);

// Whether power or heat lowered a clock that is known, which alone says by how much.
bool IsHeldBack(const GpuReport& gpu);
std::string DescribeClock(const DeviceReport& device);

}  // namespace stackpoll
