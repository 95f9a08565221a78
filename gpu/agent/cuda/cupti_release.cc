#include "gpu/agent/cuda/cupti_release.h"

#include <link.h>

#include <span>

#include "gpu/protocol/cupti_version.h"

namespace stackpoll::agent {
namespace {

// CUPTI 12.8.57 has the API version of 12.8 Update 1 (12.8.90), and in a wheel its file name too.
constexpr std::string_view kBuildIdOfUpdate1{
    "\x00\xf5\xe6\x4a\x79\xa1\x0e\x17\x20\x17\x97\x24\xbb\x87\x27\x65\x00\xb9\x45\x60", 20};

bool IsUpdate1Loaded() {
  const auto has_the_id = [](dl_phdr_info* library, std::size_t, void*) {
    for (const ElfW(Phdr) & segment : std::span{library->dlpi_phdr, library->dlpi_phnum}) {
      if (segment.p_type != PT_NOTE) continue;
      const std::string_view notes(
          reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr), segment.p_memsz);
      if (notes.find(kBuildIdOfUpdate1) != std::string_view::npos) return 1;
    }
    return 0;
  };
  return dl_iterate_phdr(has_the_id, nullptr) != 0;
}

}  // namespace

std::uint32_t VersionOf(const Cupti& cupti) {
  std::uint32_t version = 0;
  cupti.cuptiGetVersion(&version);
  return version;
}

void CheckIsSafeToUse(const Cupti& cupti) {
  if (VersionOf(cupti) == kCuptiThatDeadlocks) {
    throw Failure(protocol::ErrorCode::kCuptiDeadlocks, "");
  }
}

bool SamplesBesideTracing(const Cupti& cupti) {
  const std::uint32_t version = VersionOf(cupti);
  return version > kFirstCuptiWithLines || (version == kFirstCuptiWithLines && IsUpdate1Loaded());
}

}  // namespace stackpoll::agent
