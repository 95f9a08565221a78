#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analysis/report.h"

namespace stackpoll {

// Stacks with weights, in which to find the line that time ends up on. Only stacks of the same
// `scope` share lines.
class CostliestLine {
 public:
  struct Found {
    Id scope = 0;
    Place place;
    double weight = 0;
    double self = 0;
  };

  // `places` are innermost first.
  void Add(Id scope, const std::vector<Place>& places, double weight);

  // The largest line, other than those that pass over half of their time on to one line below them,
  // and those that are the call of nearly everything in their scope.
  std::optional<Found> Find() const;

 private:
  struct Stack {
    std::vector<std::size_t> lines;  // Each once.
    double weight = 0;
  };

  bool PassesOn(std::size_t line) const;

  std::map<std::pair<Id, Place>, std::size_t> numbers_;
  std::vector<Found> lines_;
  std::vector<Stack> stacks_;
  std::map<Id, double> scopes_;
};

}  // namespace stackpoll
