#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "analysis/report.h"
#include "analysis/stats/tally.h"

namespace stackpoll {

// Counts a group's samples process by process, to tell how its rows vary among them.
class ProcessCounts {
 public:
  // As for a Tally, with the instant as the trial.
  void Add(Id process, Id stack, Tally::Counter state, double in_doubt);
  void EndInstant();

  // By counter, for states and for what `lines_of` gives. `uncertainties` are by process.
  using LinesOf = std::function<std::span<const Tally::Counter>(Id stack)>;
  std::map<Tally::Counter, Spread> Spreads(const LinesOf& lines_of, const Estimator& estimator,
                                           std::span<const double> uncertainties) const;

 private:
  struct Counts {
    std::unordered_map<Id, double> stacks;
    std::map<Tally::Counter, double> states;
    double instants = 0;
    double samples = 0;
    double uncertain = 0;
    double most_threads = 0;
    double now = 0;
  };

  std::map<Id, Counts> processes_;
  std::pair<const Id, Counts>* latest_ = nullptr;
  std::vector<Counts*> present_;
};

}  // namespace stackpoll
