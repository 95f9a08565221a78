#pragma once

#include "analysis/grouped_profile.h"

namespace stackpoll {

// A report, with the samples that it was made from, for results that count them in other ways.
class Analysis : public GroupedProfile {
 public:
  // Throws Error as Select() does.
  Analysis(Dataset profile, const AnalysisOptions& options, const Selection& selection = {});

  const Report& report() const { return report_; }

 private:
  const Report report_;
};

Report Analyze(Dataset profile, const AnalysisOptions& options);

}  // namespace stackpoll
