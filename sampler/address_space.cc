#include "sampler/address_space.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace stackpoll {
namespace {

// The vDSO has no file, but its mapping is a whole ELF image.
UniqueFd CopyVdso(const MapsEntry& entry, pid_t tid) {
  std::string image(entry.end - entry.start, '\0');
  ReadMemory(tid, RuntimeAddress{entry.start}, std::as_writable_bytes(std::span{image}));
  UniqueFd file{memfd_create("vdso", MFD_CLOEXEC)};
  return file && WriteAll(file.get(), image) ? std::move(file) : UniqueFd{};
}

UniqueFd OpenMappedFile(const Process& process, const MapsEntry& entry, pid_t tid) {
  // map_files reaches the very file that is mapped, but takes CAP_SYS_ADMIN.
  const std::string mapped = fmt::format("map_files/{:x}-{:x}", entry.start, entry.end);
  if (UniqueFd file = OpenRegularFile(mapped, process.directory())) return file;
  if (!entry.deleted) {
    UniqueFd file =
        OpenRegularFile(fmt::format("task/{}/root{}", tid, entry.path), process.directory());
    return file ? std::move(file) : OpenRegularFile(entry.path);
  }
  // The path is gone or names a newer build. Only the executable has another way in.
  UniqueFd executable = OpenRegularFile(fmt::format("task/{}/exe", tid), process.directory());
  struct stat status {};
  const bool same = executable && fstat(executable.get(), &status) == 0 &&
                    entry.file_id.ends_with(fmt::format(" {}", status.st_ino));
  return same ? std::move(executable) : UniqueFd{};
}

std::vector<Mapping> CodeOf(const MemoryMap& map) {
  std::vector<Mapping> code;
  std::ranges::copy_if(map.mappings, std::back_inserter(code), &Mapping::executable);
  return code;
}

}  // namespace

const Mapping* MemoryMap::Find(RuntimeAddress address) const {
  const auto found = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
  return found != mappings.end() && found->start <= address ? &*found : nullptr;
}

const Mapping* MemoryMap::FindModule(const std::function<bool(std::string_view)>& matches) const {
  const auto found = std::ranges::find_if(mappings, [&](const Mapping& mapping) {
    return mapping.module != nullptr && matches(BaseName(mapping.module->path()));
  });
  return found != mappings.end() ? &*found : nullptr;
}

AddressSpace::AddressSpace(const Process& process) : process_(process) { Refresh(); }

std::shared_ptr<const MemoryMap> AddressSpace::current() const {
  const std::lock_guard lock(current_mutex_);
  return current_;
}

std::shared_ptr<const MemoryMap> AddressSpace::Refresh() {
  const std::lock_guard refreshing(refresh_mutex_);
  const std::shared_ptr<const MemoryMap> previous = current();
  auto map = std::make_shared<MemoryMap>();
  map->read_at = Clock::now();
  const pid_t tid = process_.LiveThread().value_or(process_.pid());
  for (const MapsEntry& entry : ParseMaps(process_.ReadThreadFile(tid, "maps"))) {
    map->mappings.push_back(ToMapping(entry, tid));
  }
  // An exit in the middle of the read cuts the listing short, before the main stack at its end.
  const bool whole = std::ranges::any_of(map->mappings, &Mapping::main_stack);
  if (!whole && process_.ReadThreadFile(tid, "cmdline").empty()) map->mappings = previous->mappings;
  map->code_version = previous->code_version + (CodeOf(*map) == CodeOf(*previous) ? 0 : 1);
  const std::lock_guard lock(current_mutex_);
  return current_ = std::move(map);
}

Mapping AddressSpace::ToMapping(const MapsEntry& entry, pid_t tid) {
  Mapping mapping{.start = RuntimeAddress{entry.start},
                  .end = RuntimeAddress{entry.end},
                  .readable = entry.readable,
                  .executable = entry.executable,
                  .main_stack = entry.path == "[stack]"};
  const bool vdso = entry.path == "[vdso]";
  if (!entry.executable || !(vdso || entry.path.starts_with('/'))) return mapping;

  std::unique_ptr<Module>& module = modules_[entry.file_id + entry.path];
  if (!module) {
    module = std::make_unique<Module>(
        entry.path, vdso ? CopyVdso(entry, tid) : OpenMappedFile(process_, entry, tid));
  }
  mapping.module = module.get();
  mapping.load_bias =
      entry.start - Raw(module->AddressOfMapping(entry.file_offset, entry.end - entry.start));
  return mapping;
}

}  // namespace stackpoll
