#pragma once

#include <functional>
#include <vector>

#include "analysis/host/thread_groups.h"
#include "analysis/instants.h"
#include "analysis/selection.h"
#include "analysis/stats/tally.h"

namespace stackpoll {

// A profile with its report, and what the report was made with, for views that count other things.
class Analysis {
 public:
  // Throws Error as Select() does.
  Analysis(Dataset profile, const AnalysisOptions& options, const Selection& selection = {});
  Analysis(const Analysis&) = delete;
  Analysis& operator=(const Analysis&) = delete;

  const Dataset& profile() const { return profile_; }
  const Report& report() const { return report_; }
  const OwnCode& own_code() const { return own_code_; }
  const Estimator& estimator() const { return estimator_; }
  // When the selected part of the recording begins.
  std::int64_t begin_ns() const { return begin_ns_; }

  // The id of its group.
  Id GroupOf(const Observation& thread) const { return group_of_thread_[Index(thread.thread)]; }
  const ThreadGroup& group(Id id) const { return groups_[Index(id)]; }

  // The frames that the report shows of a stack of that group.
  Frames Shown(Id group, Id stack) const {
    return own_code_.Shown(stack, shows_all_[Index(group)]);
  }

  // By id: the groups that a view holds, or else null.
  std::vector<const GroupReport*> GroupsInView(bool with_idle) const;

  // Calls `add` with each of the group's samples, and ends a trial of `tally` after each instant.
  void TallyGroup(Id group, Tally& tally, const std::function<void(const Observation&)>& add) const;

  // Null for a copy.
  const KernelReport* KernelOf(Id operation) const;

 private:
  void ReportGroups();

  const Dataset profile_;
  const std::int64_t begin_ns_;
  const OwnCode own_code_;
  const std::vector<ThreadGroup> groups_;
  Estimator estimator_;
  std::vector<Id> group_of_thread_;
  std::vector<bool> shows_all_;
  Report report_;
};

Report Analyze(Dataset profile, const AnalysisOptions& options);

}  // namespace stackpoll
