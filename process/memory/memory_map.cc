#include "process/memory/memory_map.h"

#include <algorithm>

#include "base/text.h"

namespace stackpoll {

std::span<const std::byte> Mapping::BytesAt(std::uint64_t address, std::size_t size) const {
  if (module == nullptr) return {};
  const auto bytes = module->BytesAt(ToElfAddress(RuntimeAddress{address}, load_bias));
  return bytes.first(std::min(size, bytes.size()));
}

const Mapping* MemoryMap::Find(RuntimeAddress address) const {
  const auto found = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
  return found != mappings.end() && found->start <= address ? &*found : nullptr;
}

const Mapping* MemoryMap::FindCode(RuntimeAddress address) const {
  const Mapping* found = Find(address);
  return found != nullptr && found->executable ? found : nullptr;
}

const Mapping* MemoryMap::FindStack(RuntimeAddress sp) const {
  const auto found = std::ranges::upper_bound(mappings, sp, {}, &Mapping::end);
  if (found == mappings.end() || !found->readable) return nullptr;
  return found->start <= sp || found->main_stack ? &*found : nullptr;
}

bool MemoryMap::IsWholeStack(const Mapping& mapping) const {
  const Mapping* below = Find(RuntimeAddress{Raw(mapping.start) - 1});
  return mapping.main_stack || (below != nullptr && !below->readable);
}

const Mapping* MemoryMap::FindModule(const std::function<bool(std::string_view)>& matches) const {
  const auto found = std::ranges::find_if(mappings, [&](const Mapping& mapping) {
    return mapping.module != nullptr && matches(BaseName(mapping.module->path()));
  });
  return found != mappings.end() ? &*found : nullptr;
}

}  // namespace stackpoll
