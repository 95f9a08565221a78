#include "record/stolen_time.h"

#include <fmt/format.h>

#include <array>
#include <sstream>

namespace stackpoll {
namespace {

struct CoreTicks {
  double used = 0;
  double stolen = 0;
};

CoreTicks ParseCoreTicks(std::string_view stat) {
  std::istringstream line(std::string{stat.substr(0, stat.find('\n'))});
  std::string name;
  std::array<double, 8> ticks{};
  line >> name;
  for (double& count : ticks) line >> count;
  const auto [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
  return {user + nice + system + irq + softirq, steal};
}

}  // namespace

std::optional<Warning> ExplainStolenTime(std::string_view before, std::string_view after) {
  constexpr double kNoticeableShare = 0.05;
  constexpr double kFewestTicks = 20;
  const CoreTicks start = ParseCoreTicks(before);
  const CoreTicks end = ParseCoreTicks(after);
  const double stolen = end.stolen - start.stolen;
  const double wanted = stolen + end.used - start.used;
  if (stolen < kFewestTicks || stolen < kNoticeableShare * wanted) return std::nullopt;
  return Warning{
      "stolen-time",
      fmt::format("the hypervisor took {:.0f}% of the time for which this machine wanted its "
                  "cores. Threads count as running or blocked in that time, though they waited "
                  "for a core; use a machine with dedicated cores",
                  100 * stolen / wanted)};
}

}  // namespace stackpoll
