#include "gpu/session/cubin_finder.h"

#include <cstring>

#include "base/text.h"
#include "gpu/session/mapped_cubins.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

// The frameworks' libraries unpack to gigabytes.
constexpr Duration kOneSearchLimit = 1500ms;
constexpr Duration kAllSearchesLimit = 4s;
constexpr std::size_t kMostCandidateBytes = 96 << 20;

// The cubins that have one of `functions`, from the smallest fat binaries first.
std::vector<std::string> FindCandidates(const MemoryMap& map, const std::set<std::uint32_t>& gpus,
                                        const std::set<std::string>& functions) {
  std::vector<std::string> candidates;
  std::size_t bytes = 0;
  std::set<std::string> missing = functions;
  const auto next_file = [&] { return !missing.empty(); };
  const auto visit = [&](const PackedCubin& packed) {
    // Machine code runs on later GPUs of the same major version.
    const auto runs = [&](std::uint32_t gpu) { return gpu / 10 == packed.architecture / 10; };
    if (std::ranges::none_of(gpus, runs)) return true;
    std::string image = packed.Unpack();
    bool wanted = false;
    for (const std::string& name : functions) {
      if (memmem(image.data(), image.size(), name.c_str(), name.size() + 1) == nullptr) continue;
      wanted = true;
      missing.erase(name);
    }
    if (wanted) bytes += candidates.emplace_back(std::move(image)).size();
    return bytes <= kMostCandidateBytes;
  };
  VisitMappedCubins(map, Clock::now() + kOneSearchLimit, next_file, visit);
  return candidates;
}

}  // namespace

void CubinFinder::Add(protocol::Message message) {
  if (auto* batch = std::get_if<protocol::PcBatch>(&message)) {
    held_.push_back(std::move(*batch));
    return Advance();
  }
  if (const auto* identified = std::get_if<protocol::Identified>(&message)) {
    if (unconfirmed_.empty()) return;
    message = protocol::CubinImage{identified->crc, std::move(unconfirmed_.front())};
    unconfirmed_.pop_front();
  }
  if (const auto* gpu = std::get_if<protocol::Device>(&message)) {
    architectures_.insert(gpu->architecture);
  }
  if (const auto* image = std::get_if<protocol::CubinImage>(&message)) {
    if (image->crc == 0) return;
    settled_.insert(image->crc);
  }
  downstream_(std::move(message));
}

void CubinFinder::Advance() {
  if (search_.valid() && search_.wait_for(0s) == std::future_status::ready) {
    searched_ += Clock::now() - search_began_;
    for (std::string& image : search_.get()) {
      to_agent_(protocol::Identify{unconfirmed_.emplace_back(std::move(image))});
    }
  }
  // An agent that does not answer must not hold up the samples for ever.
  const bool answer_due =
      !unconfirmed_.empty() && Clock::now() < search_began_ + 2 * kOneSearchLimit;
  while (!held_.empty() && !search_.valid() && !answer_due) {
    if (searched_ < kAllSearchesLimit) Search(held_.front());
    if (search_.valid()) return;
    downstream_(std::move(held_.front()));
    held_.pop_front();
  }
}

void CubinFinder::Search(const protocol::PcBatch& batch) {
  std::set<std::string> functions;
  for (const protocol::PcCount& pc : batch.counts) {
    const std::string* function = names_.Find(pc.function);
    if (function == nullptr || !settled_.insert(pc.crc).second) continue;
    if (!function->empty()) functions.insert(*function);
  }
  if (functions.empty()) return;
  search_began_ = Clock::now();
  search_ = std::async(std::launch::async, [this, gpus = architectures_, functions] {
    return FindCandidates(*space_.Refresh(), gpus, functions);
  });
}

void CubinFinder::Finish() {
  for (protocol::PcBatch& batch : std::exchange(held_, {})) downstream_(std::move(batch));
}

}  // namespace stackpoll
