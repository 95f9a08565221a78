#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/clock.h"
#include "sampler/module.h"
#include "sampler/process.h"
#include "sampler/procfs.h"

namespace stackpoll {

struct Mapping {
  RuntimeAddress start{};
  RuntimeAddress end{};
  bool readable = false;
  bool executable = false;
  bool main_stack = false;
  const Module* module = nullptr;  // Set for code that comes from a file, and for the vDSO.
  std::uint64_t load_bias = 0;

  bool operator==(const Mapping&) const = default;
};

// The target's mappings at one time, in address order.
struct MemoryMap {
  Time read_at;
  std::uint64_t code_version = 0;  // Changes whenever the executable mappings do.
  std::vector<Mapping> mappings;

  const Mapping* Find(RuntimeAddress address) const;
  // The code of the first module whose file name `matches`.
  const Mapping* FindModule(const std::function<bool(std::string_view)>& matches) const;
};

// Follows the target's mappings, and owns every module that was ever seen in them. Thread-safe.
class AddressSpace {
 public:
  explicit AddressSpace(const Process& process);

  // Never waits for /proc.
  std::shared_ptr<const MemoryMap> current() const;

  // Reads the mappings again. Once the target has exited, the last ones stay.
  std::shared_ptr<const MemoryMap> Refresh();

 private:
  Mapping ToMapping(const MapsEntry& entry, pid_t tid);

  const Process& process_;
  std::mutex refresh_mutex_;
  std::map<std::string, std::unique_ptr<Module>> modules_;
  mutable std::mutex current_mutex_;
  std::shared_ptr<const MemoryMap> current_ = std::make_shared<MemoryMap>();
};

}  // namespace stackpoll
