#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "process/memory/memory_map.h"

namespace stackpoll {

// Which code was where, and when. A stack is unwound some time after it was copied, and a library
// may have been replaced by another at the same address in between.
class CodeHistory {
 public:
  // Takes a map that was being read from its `read_at` to `read_until`, and sets its version.
  void Add(const std::shared_ptr<MemoryMap>& map, Time read_until);

  void NoteConfirmed(const Mapping& code, Time time);
  bool WasConfirmedSince(const Mapping& code, Time time) const;
  void NoteNewCode(RuntimeAddress start, Time time);
  // perf's mmap records have been passed to NoteNewCode() up to this time.
  void NoteMmapRecordsUntil(Time time) { mmap_records_until_ = time; }

  // Between two reads that differ, an address that held different code in each is left out, unless
  // something else tells which it was at `time`.
  std::shared_ptr<const MemoryMap> At(Time time) const;

  // Where modules have lately been unloaded from.
  std::vector<RuntimeAddress> UnloadedAddresses(Time now) const;

 private:
  // A period in which every read found the same code.
  struct Era {
    std::shared_ptr<const MemoryMap> map;  // The last of those reads.
    Time from;
    std::map<RuntimeAddress, Time> confirmed;  // Mappings that were seen after it, by start.
  };

  std::shared_ptr<const MemoryMap> ByReads(Time time) const;
  bool MayHaveEscapedReads(RuntimeAddress place, Time time) const;
  std::shared_ptr<const MemoryMap> Between(const Era& before, const Era& after, Time time) const;
  std::optional<Time> WhenMapped(const Mapping& code, Time from, Time until) const;

  std::deque<Era> eras_;
  std::deque<std::pair<RuntimeAddress, Time>> new_code_;
  std::deque<std::pair<RuntimeAddress, Time>> unloaded_;  // With when to stop checking each.
  std::deque<Time> reads_;
  Time mmap_records_until_;
  mutable std::uint64_t versions_ = 0;
};

}  // namespace stackpoll
