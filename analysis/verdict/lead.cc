#include "analysis/verdict/lead.h"

#include <cmath>
#include <unordered_map>

#include "base/sort_unique.h"

namespace stackpoll {
namespace {

// Which of a group's rows are on each of its stacks.
class RowSets {
 public:
  struct Set {
    std::vector<std::size_t> rows;  // In rising order.
    std::int64_t samples = 0;

    bool Has(std::size_t row) const { return std::ranges::binary_search(rows, row); }
  };

  RowSets(const GroupedProfile& grouped, const GroupReport& group) {
    std::map<Place, std::size_t> by_place;
    for (const LineShare& line : group.lines) by_place.emplace(line.place, by_place.size());
    std::unordered_map<Id, std::size_t> by_frame;
    ForEachInstant(grouped.profile(), [&](const Instant& instant) {
      for (const Observation& thread : instant.threads) {
        if (grouped.GroupOf(thread) != group.id) continue;
        Set& set = by_stack_[thread.stack];
        if (set.samples++ > 0) continue;
        for (const FrameRow* frame : grouped.Shown(group.id, thread.stack)) {
          const auto [row, is_new] = by_frame.try_emplace(frame->id);
          if (is_new) row->second = by_place.at(grouped.own_code().RowOf(*frame));
          set.rows.push_back(row->second);
        }
        SortUnique(set.rows);
      }
    });
  }

  const std::unordered_map<Id, Set>& by_stack() const { return by_stack_; }

 private:
  std::unordered_map<Id, Set> by_stack_;
};

// The largest row that is neither a caller nor a callee of the top one, for the most part.
std::optional<std::size_t> FindRunnerUp(const RowSets& sets, const GroupReport& group,
                                        std::size_t top) {
  std::vector<std::int64_t> together(group.lines.size());
  for (const auto& [stack, set] : sets.by_stack()) {
    if (!set.Has(top)) continue;
    for (const std::size_t row : set.rows) together[row] += set.samples;
  }
  for (std::size_t row = top + 1; row < group.lines.size(); ++row) {
    const double hits = group.lines[row].total.fraction * static_cast<double>(group.thread_samples);
    if (2 * together[row] < std::llround(hits)) return row;
  }
  return std::nullopt;
}

// McNemar's test, with the instant as the pair.
Lead TestLead(const GroupedProfile& grouped, const RowSets& sets, const GroupReport& group,
              std::size_t top, std::size_t runner_up) {
  double sum = 0;
  double squares = 0;
  double largest = 0;  // For the continuity correction.
  ForEachInstant(grouped.profile(), [&](const Instant& instant) {
    double difference = 0;
    for (const Observation& thread : instant.threads) {
      if (grouped.GroupOf(thread) != group.id) continue;
      const RowSets::Set& set = sets.by_stack().at(thread.stack);
      difference += (set.Has(top) ? 1 : 0) - (set.Has(runner_up) ? 1 : 0);
    }
    sum += difference;
    largest = std::max(largest, std::abs(difference));
    squares += difference * difference;
  });
  Lead lead{.runner_up = group.lines[runner_up].place};
  // Each uncertain sample could move from one line to the other.
  const double gap = sum - 2 * (grouped.estimator().UncertaintyOf(group.trials) * group.trials.m +
                                group.samples_in_doubt());
  if (gap <= 0) return lead;
  const double z = grouped.estimator().z();
  lead.significant = gap - largest > z * std::sqrt(squares);
  constexpr double kPowerOfEightyPercent = 0.8416;
  const double times = std::pow(z + kPowerOfEightyPercent, 2) * squares / (gap * gap);
  if (!lead.significant)
    lead.samples_needed = times * static_cast<double>(grouped.profile().instants.size());
  return lead;
}

}  // namespace

std::optional<Lead> FindLead(const GroupedProfile& grouped, const GroupReport& group,
                             std::size_t top) {
  const RowSets sets(grouped, group);
  const std::optional<std::size_t> runner_up = FindRunnerUp(sets, group, top);
  return runner_up ? std::optional{TestLead(grouped, sets, group, top, *runner_up)} : std::nullopt;
}

}  // namespace stackpoll
