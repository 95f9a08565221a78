#include "record/wait_parties.h"

namespace stackpoll {

void WaitParties::AddThread(const ThreadIdentity& thread, Id row) {
  const Target& target = *thread.target;
  const pid_t pid = target.process.pid();
  const auto [nested, is_new] = in_other_namespace_.try_emplace(target.serial);
  if (is_new) nested->second = target.process.InnerId(thread.tid) != thread.tid;
  const pid_t id = nested->second ? target.process.InnerId(thread.tid) : thread.tid;
  Known& known = threads_[thread.serial] = {.row = row, .keys = {{target.serial, id}}};
  if (thread.tid == pid) known.main_of = thread.target;
  if (thread.tid == pid && target.parent) known.keys.emplace_back(target.parent->serial, id);
  for (const Key& key : known.keys) rows_[key] = row;
}

void WaitParties::RemoveThread(std::uint64_t serial) {
  const auto entry = threads_.extract(serial);
  if (!entry) return;
  const Known& known = entry.mapped();
  for (const Key& key : known.keys) {
    const auto row = rows_.find(key);
    if (row != rows_.end() && row->second == known.row) rows_.erase(row);
  }
  const std::uint64_t process = known.keys.front().first;
  const auto other = rows_.lower_bound({process, 0});
  if (other == rows_.end() || other->first.first != process) in_other_namespace_.erase(process);
}

std::optional<Id> WaitParties::Find(const ThreadIdentity& waiter, const Wait& wait) {
  if (wait.pipes[0] != 0) {
    const std::optional<Id> first = OtherEnd(waiter, wait.pipes[0], wait.is_long);
    return first == OtherEnd(waiter, wait.pipes[1], wait.is_long) ? first : std::nullopt;
  }
  const auto row = wait.party > 0 ? rows_.find({waiter.target->serial, wait.party}) : rows_.end();
  return row != rows_.end() ? std::optional{row->second} : std::nullopt;
}

// Only where the waiter's process has one end, and one other process has the other.
std::optional<Id> WaitParties::OtherEnd(const ThreadIdentity& waiter, std::uint64_t pipe,
                                        bool is_long) {
  const auto find = [&]() -> std::optional<Id> {
    const auto ends = pipes_.find(pipe);
    if (ends == pipes_.end()) return std::nullopt;
    const std::uint64_t own = waiter.target->serial;
    const auto& others = ends->second[ends->second[0].contains(own) ? 1 : 0];
    if (others.size() != 1 || others.contains(own)) return std::nullopt;
    return others.begin()->second;
  };
  if (const std::optional<Id> found = find()) return found;
  // Listing takes a hundredth of a core at most, or more for a wait that is not looked up again.
  const Time next_listing = listed_at_ + (is_long ? 5 : 100) * listing_time_;
  if (in_other_namespace_.size() < 2 || Clock::now() < next_listing) return std::nullopt;
  ListPipes();
  return find();
}

void WaitParties::ListPipes() {
  const Time began = Clock::now();
  pipes_.clear();
  for (const auto& [serial, known] : threads_) {
    const TargetPtr target = known.main_of.lock();
    if (!target) continue;
    for (const auto& [inode, writes] : target->process.ListPipes())
      pipes_[inode][writes ? 1 : 0][target->serial] = known.row;
  }
  listed_at_ = Clock::now();
  listing_time_ = listed_at_ - began;
}

}  // namespace stackpoll
