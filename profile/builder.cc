#include "profile/builder.h"

#include <algorithm>

namespace stackpoll {

Id ProfileBuilder::InternFrame(FrameRow frame) {
  frame.id = 0;
  const auto [entry, is_new] = frames_.try_emplace(frame, std::ssize(frames_));
  frame.id = entry->second;
  if (is_new) out_.frames.push_back(std::move(frame));
  return entry->second;
}

Id ProfileBuilder::InternStack(Id caller, Id frame) {
  const auto [entry, is_new] = stacks_.try_emplace({caller, frame}, std::ssize(stacks_));
  if (is_new) out_.stacks.push_back({entry->second, caller, frame});
  return entry->second;
}

Id ProfileBuilder::InternOperation(std::string_view kind, const std::string& name) {
  const auto [entry, is_new] =
      operations_.try_emplace({std::string{kind}, name}, std::ssize(operations_));
  if (is_new) out_.operations.push_back({entry->second, std::string{kind}, name});
  return entry->second;
}

void ProfileBuilder::AddInstant(InstantRow instant) {
  instant.id = instants_++;
  out_.instants.push_back(instant);
}

void ProfileBuilder::AddSample(Id thread, Id stack, std::string_view state, bool complete) {
  const Id instant = instants_ - 1;
  SampleRow& run = open_runs_[thread];
  if (run.count > 0 && run.first_instant + run.count == instant && run.stack == stack &&
      run.state == state && run.complete == complete) {
    ++run.count;
    return;
  }
  if (run.count > 0) out_.samples.push_back(std::move(run));
  run = {thread, instant, 1, stack, std::string{state}, complete};
}

void ProfileBuilder::FlushOpenRuns() {
  for (const auto& [thread, run] : open_runs_) out_.samples.push_back(run);
  std::erase_if(open_runs_, [this](const auto& entry) {
    return entry.second.first_instant + entry.second.count < instants_;
  });
}

void ProfileBuilder::Warn(Warning warning) {
  if (std::ranges::find(warnings_, warning) != warnings_.end()) return;
  warnings_.push_back(warning);
  out_.warnings.push_back(std::move(warning));
}

}  // namespace stackpoll
