#include "report/html/series_table.h"

#include <cmath>

namespace stackpoll::json {

Json ShortNumber(double value) {
  const double rounded = std::round(1000 * value) / 1000;
  constexpr double kLargestWhole = 1e15;
  return rounded == std::floor(rounded) && rounded < kLargestWhole ? Json(std::llround(rounded))
                                                                   : Json(rounded);
}

SeriesTable::SeriesTable(const Series& all)
    : single_(std::ranges::all_of(all.entries(), [](const Series::Entry& entry) {
        return entry.hits.k == entry.hits.kk;
      })) {
  NumberOf(all);
}

std::size_t SeriesTable::NumberOf(const Series& series) {
  std::vector<double> numbers;
  std::size_t next = 0;
  for (const auto& [bucket, hits] : series.entries()) {
    if (bucket > next) numbers.push_back(-static_cast<double>(bucket - next));
    next = bucket + 1;
    numbers.push_back(hits.k);
    if (!single_) numbers.insert(numbers.end(), {hits.kk, hits.km});
  }
  const auto [entry, is_new] = numbers_.try_emplace(std::move(numbers), numbers_.size());
  if (is_new) list_.push_back(ArrayOf(entry->first, ShortNumber));
  return entry->second;
}

}  // namespace stackpoll::json
