#include "process/memory/code_history.h"

#include <algorithm>

namespace stackpoll {
namespace {

constexpr std::size_t kMostEras = 64;
constexpr std::size_t kMostNewCode = 256;
constexpr std::size_t kMostReads = 1024;
constexpr std::size_t kMostUnloaded = 8;
// Many programs unload some plugins once, as they start. Checking an address adds to the cost of
// every sample.
constexpr Duration kCheckAfterUnload = std::chrono::seconds(1);
constexpr Duration kCheckAfterRepeatedUnload = std::chrono::seconds(10);

std::vector<Mapping> CodeOf(const MemoryMap& map) {
  std::vector<Mapping> code;
  std::ranges::copy_if(map.mappings, std::back_inserter(code), &Mapping::executable);
  return code;
}

bool Overlap(const Mapping& a, const Mapping& b) { return a.start < b.end && b.start < a.end; }

bool HoldSameCode(const Mapping& a, const Mapping& b) {
  return a.module == b.module && a.load_bias == b.load_bias;
}

template <typename T>
void AppendBounded(std::deque<T>& items, T item, std::size_t most) {
  items.push_back(std::move(item));
  if (items.size() > most) items.pop_front();
}

}  // namespace

void CodeHistory::Add(const std::shared_ptr<MemoryMap>& map, Time read_until) {
  AppendBounded(reads_, map->read_at, kMostReads);
  const std::vector<Mapping> before =
      eras_.empty() ? std::vector<Mapping>{} : CodeOf(*eras_.back().map);
  if (!eras_.empty() && before == CodeOf(*map)) {
    map->code_version = eras_.back().map->code_version;
    eras_.back().map = map;
    return;
  }
  for (const Mapping& code : before) {
    const Mapping* now = map->FindCode(code.start);
    if (code.module == nullptr || (now != nullptr && HoldSameCode(code, *now))) continue;
    const bool again =
        std::erase_if(unloaded_, [&](const auto& entry) { return entry.first == code.start; }) > 0;
    AppendBounded(
        unloaded_,
        {code.start, read_until + (again ? kCheckAfterRepeatedUnload : kCheckAfterUnload)},
        kMostUnloaded);
  }
  map->code_version = ++versions_;
  AppendBounded(eras_, {map, read_until, {}}, kMostEras);
}

void CodeHistory::NoteConfirmed(const Mapping& code, Time time) {
  if (eras_.empty()) return;
  const Mapping* known = eras_.back().map->FindCode(code.start);
  if (known == nullptr || *known != code) return;
  Time& confirmed = eras_.back().confirmed[code.start];
  confirmed = std::max(confirmed, time);
}

bool CodeHistory::WasConfirmedSince(const Mapping& code, Time time) const {
  if (eras_.empty()) return false;
  const Era& era = eras_.back();
  const auto confirmed = era.confirmed.find(code.start);
  return confirmed != era.confirmed.end() && confirmed->second >= time &&
         *era.map->FindCode(code.start) == code;
}

void CodeHistory::NoteNewCode(RuntimeAddress start, Time time) {
  AppendBounded(new_code_, {start, time}, kMostNewCode);
}

std::shared_ptr<const MemoryMap> CodeHistory::At(Time time) const {
  std::shared_ptr<const MemoryMap> map = ByReads(time);
  for (const auto& entry : unloaded_) {
    const RuntimeAddress place = entry.first;
    if (map->FindCode(place) == nullptr || !MayHaveEscapedReads(place, time)) continue;
    const auto without = std::make_shared<MemoryMap>(*map);
    without->code_version = ++versions_;
    std::erase_if(without->mappings, [&](const Mapping& code) { return code.start == place; });
    map = without;
  }
  return map;
}

// When we are behind, the code that was there at `time` may have come and gone between two reads.
bool CodeHistory::MayHaveEscapedReads(RuntimeAddress place, Time time) const {
  // A read is made just before the perf records for its instant are processed.
  constexpr Duration kSlack = std::chrono::milliseconds(2);
  std::optional<Time> came;
  Time went = std::max(mmap_records_until_, time) + kSlack;
  for (const auto& [start, mapped_at] : new_code_) {
    if (start == place && mapped_at <= time) came = std::max(came.value_or(mapped_at), mapped_at);
    if (start == place && mapped_at > time) went = std::min(went, mapped_at);
  }
  if (!came || *came < reads_.front()) return false;
  const auto read = std::ranges::lower_bound(reads_, *came);
  return read == reads_.end() || *read >= went;
}

std::shared_ptr<const MemoryMap> CodeHistory::ByReads(Time time) const {
  const auto after = std::ranges::upper_bound(eras_, time, {}, &Era::from);
  if (after == eras_.begin()) return after->map;
  const Era& before = *std::prev(after);
  if (after == eras_.end() || time <= before.map->read_at) return before.map;
  return Between(before, *after, time);
}

std::shared_ptr<const MemoryMap> CodeHistory::Between(const Era& before, const Era& after,
                                                      Time time) const {
  const std::vector<Mapping> old_code = CodeOf(*before.map);
  std::vector<Mapping> kept = old_code;
  auto map = std::make_shared<MemoryMap>(MemoryMap{after.map->read_at, ++versions_, {}});
  for (const Mapping& code : CodeOf(*after.map)) {
    const auto mapped_at = WhenMapped(code, before.map->read_at, after.from);
    bool applies = true;
    for (const Mapping& old : old_code) {
      if (!Overlap(old, code)) continue;
      const auto confirmed = before.confirmed.find(old.start);
      const bool same = HoldSameCode(old, code);
      const bool still_old = (confirmed != before.confirmed.end() && time <= confirmed->second) ||
                             (mapped_at && time < *mapped_at);
      if (same || !still_old) std::erase(kept, old);
      applies &= same || (!still_old && mapped_at);
    }
    if (applies) map->mappings.push_back(code);
  }
  map->mappings.insert(map->mappings.end(), kept.begin(), kept.end());
  std::ranges::sort(map->mappings, {}, &Mapping::start);
  return map;
}

// Nothing if code was mapped there more than once, since what lay there in between is unknown.
std::optional<Time> CodeHistory::WhenMapped(const Mapping& code, Time from, Time until) const {
  std::optional<Time> when;
  for (const auto& [start, time] : new_code_) {
    if (start != code.start || time < from || time > until) continue;
    if (when) return std::nullopt;
    when = time;
  }
  return when;
}

std::vector<RuntimeAddress> CodeHistory::UnloadedAddresses(Time now) const {
  std::vector<RuntimeAddress> places;
  for (const auto& [place, until] : unloaded_) {
    if (now < until) places.push_back(place);
  }
  return places;
}

}  // namespace stackpoll
