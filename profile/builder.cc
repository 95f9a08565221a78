#include "profile/builder.h"

#include <algorithm>
#include <tuple>

namespace stackpoll {

bool ExtendRun(SampleRow& run, const SampleRow& next) {
  const auto content = [](const SampleRow& row) {
    return std::tie(row.stack, row.state, row.complete, row.cut, row.skidded, row.uncertain,
                    row.blur, row.wait, row.party, row.in_kernel, row.faulting, row.callback);
  };
  const bool continues = run.count > 0 && run.first_instant + run.count == next.first_instant &&
                         content(run) == content(next);
  if (continues) run.count += next.count;
  return continues;
}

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

Id ProfileBuilder::InternRange(const std::string& name) {
  const auto [entry, is_new] = ranges_.try_emplace(name, std::ssize(ranges_));
  if (is_new) out_.ranges.push_back({entry->second, name});
  return entry->second;
}

Id ProfileBuilder::AddInstant(InstantRow instant) {
  instant.id = instants_++;
  out_.instants.push_back(instant);
  return instant.id;
}

void ProfileBuilder::AddSample(SampleRow sample, bool stays) {
  sample.first_instant = instants_ - 1;
  sample.count = 1;
  OpenRun& open = open_runs_[sample.thread];
  SampleRow& run = open.row;
  if (std::exchange(open.stays, stays)) run.count = sample.first_instant - run.first_instant;
  if (ExtendRun(run, sample)) return;
  if (run.count > 0) out_.samples.push_back(std::move(run));
  run = std::move(sample);
}

void ProfileBuilder::EndRun(Id thread) {
  const auto open = open_runs_.find(thread);
  if (open != open_runs_.end() && std::exchange(open->second.stays, false))
    open->second.row.count = instants_ - open->second.row.first_instant;
}

void ProfileBuilder::FlushOpenRuns() {
  for (auto& [thread, open] : open_runs_) {
    if (open.stays) open.row.count = instants_ - open.row.first_instant;
    out_.samples.push_back(open.row);
  }
  std::erase_if(open_runs_, [this](const auto& entry) {
    return entry.second.row.first_instant + entry.second.row.count < instants_;
  });
}

void ProfileBuilder::Warn(Warning warning) {
  if (std::ranges::find(warnings_, warning) != warnings_.end()) return;
  warnings_.push_back(warning);
  out_.warnings.push_back(std::move(warning));
}

}  // namespace stackpoll
