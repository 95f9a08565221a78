#include "report/lead.h"

#include <cmath>
#include <set>
#include <unordered_map>

namespace stackpoll {
namespace {

// Calls `visit` at each instant with the rows on the stack of each of the group's threads.
template <typename Visit>
void ForEachRowSet(const Analysis& analysis, const GroupReport& group, Visit visit) {
  std::map<Place, std::size_t> rows;
  for (const LineShare& line : group.lines) rows.emplace(line.place, rows.size());
  std::unordered_map<Id, std::set<std::size_t>> by_stack;
  std::vector<const std::set<std::size_t>*> threads;
  ForEachInstant(analysis.profile(), [&](const Instant& instant) {
    threads.clear();
    for (const Observation& thread : instant.threads) {
      if (analysis.GroupOf(thread) != group.id) continue;
      const auto [entry, is_new] = by_stack.try_emplace(thread.stack);
      for (const FrameRow* frame : is_new ? analysis.Shown(group.id, thread.stack) : Frames{}) {
        entry->second.insert(rows.at(analysis.own_code().RowOf(*frame)));
      }
      threads.push_back(&entry->second);
    }
    visit(threads);
  });
}

// The largest row that is neither a caller nor a callee of the top one, for the most part.
std::optional<std::size_t> FindRival(const Analysis& analysis, const GroupReport& group,
                                     std::size_t top) {
  std::vector<std::int64_t> together(group.lines.size());
  ForEachRowSet(analysis, group, [&](const auto& threads) {
    for (const std::set<std::size_t>* rows : threads) {
      if (!rows->contains(top)) continue;
      for (const std::size_t row : *rows) ++together[row];
    }
  });
  for (std::size_t row = top + 1; row < group.lines.size(); ++row) {
    const double hits = group.lines[row].total.fraction * static_cast<double>(group.thread_samples);
    if (2 * together[row] < std::llround(hits)) return row;
  }
  return std::nullopt;
}

// McNemar's test, with the instant as the pair.
Lead TestLead(const Analysis& analysis, const GroupReport& group, std::size_t top,
              std::size_t rival) {
  double sum = 0;
  double squares = 0;
  double largest = 0;  // For the continuity correction.
  ForEachRowSet(analysis, group, [&](const auto& threads) {
    double difference = 0;
    for (const std::set<std::size_t>* rows : threads) {
      difference += (rows->contains(top) ? 1 : 0) - (rows->contains(rival) ? 1 : 0);
    }
    sum += difference;
    largest = std::max(largest, std::abs(difference));
    squares += difference * difference;
  });
  Lead lead{.rival = group.lines[rival].place};
  // Each instant in doubt could pass from the one line to the other.
  const double gap =
      sum - 2 * analysis.estimator().doubt() * static_cast<double>(group.thread_samples);
  if (gap <= 0) return lead;
  const double z = analysis.estimator().z();
  lead.told_apart = gap - largest > z * std::sqrt(squares);
  constexpr double kPowerOfEightyPercent = 0.8416;
  const double times = std::pow(z + kPowerOfEightyPercent, 2) * squares / (gap * gap);
  if (!lead.told_apart)
    lead.samples_needed = times * static_cast<double>(analysis.report().samples);
  return lead;
}

}  // namespace

std::optional<Lead> FindLead(const Analysis& analysis, const GroupReport& group, std::size_t top) {
  const std::optional<std::size_t> rival = FindRival(analysis, group, top);
  return rival ? std::optional{TestLead(analysis, group, top, *rival)} : std::nullopt;
}

}  // namespace stackpoll
