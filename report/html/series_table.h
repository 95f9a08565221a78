#pragma once

#include <map>
#include <vector>

#include "analysis/stats/series.h"
#include "report/json/json_values.h"

namespace stackpoll::json {

// Rounded to three decimals, and without a point if it is whole.
Json ShortNumber(double value);

// The series of one section of the page, in the encoding that page/data.d.ts describes. Equal ones,
// such as those of a chain of calls, are stored once.
class SeriesTable {
 public:
  // `all`, the series of the trials, gets the number 0.
  explicit SeriesTable(const Series& all);

  std::size_t NumberOf(const Series& series);

  int width() const { return single_ ? 1 : 3; }
  Json Take() { return std::move(list_); }

 private:
  const bool single_;  // Every trial is one sample of weight 1, so that k, k² and km are equal.
  std::map<std::vector<double>, std::size_t> numbers_;
  Json list_ = Json::array();
};

}  // namespace stackpoll::json
