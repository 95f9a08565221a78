#include "sampler/perf/overdue_filter.h"

#include <algorithm>
#include <cmath>

namespace stackpoll {
namespace {

constexpr Duration kOverdueBin = std::chrono::microseconds(4);

}  // namespace

void OverdueFilter::NoteRun(Duration length, bool slept, double timer_hz) {
  for (Bin& bin : slept ? after_sleep_ : after_preemption_) {
    bin.expected += Seconds(std::clamp(length, Duration{0}, kOverdueBin)) * timer_hz;
    length -= kOverdueBin;
  }
}

bool OverdueFilter::IsOverdue(Duration since_switch, bool slept) {
  Bins& bins = slept ? after_sleep_ : after_preemption_;
  const auto index = static_cast<std::size_t>(since_switch / kOverdueBin);
  if (index >= bins.size()) return false;
  Bin& bin = bins[index];
  // A bin has too many by chance as well, by about a standard deviation.
  if (bin.kept > bin.expected + std::sqrt(bin.expected)) return true;
  ++bin.kept;
  return false;
}

}  // namespace stackpoll
