#include "analysis/views/listings.h"

namespace stackpoll {

std::vector<Listing> ListSource(const Report& report, bool with_idle,
                                const std::function<bool(const Place&)>& wanted) {
  std::map<std::pair<const void*, Place>, std::size_t> positions;
  std::vector<Listing> listings;
  const auto listing_of = [&](const void* owner, Place subject) -> Listing& {
    subject.line = 0;
    const auto [entry, is_new] = positions.try_emplace({owner, subject}, listings.size());
    if (is_new) listings.push_back({.subject = subject});
    return listings[entry->second];
  };
  for (const GroupReport& group : report.groups) {
    if (group.idle && !with_idle) continue;
    for (const LineShare& line : group.lines) {
      if (!line.place.has_source() || !wanted(line.place)) continue;
      Listing& listing = listing_of(&group, line.place);
      listing.group = &group;
      listing.shares[line.place.line] = line.total;
      listing.heat += line.self.fraction * static_cast<double>(group.thread_samples);
    }
  }
  for (const GpuReport& gpu : report.gpus) {
    for (const KernelReport& kernel : gpu.kernels) {
      for (const KernelLine& line : kernel.lines) {
        if (!line.place.has_source() || !wanted(line.place)) continue;
        Listing& listing = listing_of(&kernel, line.place);
        listing.gpu = &gpu;
        listing.kernel = &kernel;
        listing.shares[line.place.line] = line.total;
        listing.in_kernel[line.place.line] = &line;
        listing.heat += line.total.fraction * static_cast<double>(report.samples);
      }
    }
  }
  for (Listing& listing : listings) {
    for (const auto& [line, share] : listing.shares)
      listing.hottest = std::max(listing.hottest, share.fraction);
  }
  std::ranges::stable_sort(listings, std::greater{}, &Listing::heat);
  return listings;
}

}  // namespace stackpoll
