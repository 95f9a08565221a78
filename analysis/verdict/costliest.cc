#include "analysis/verdict/costliest.h"

#include <numeric>
#include <set>

namespace stackpoll {

void CostliestLine::Add(Id scope, const std::vector<Place>& places, double weight) {
  if (places.empty()) return;
  scopes_[scope] += weight;
  Stack& stack = stacks_.emplace_back(Stack{.weight = weight});
  std::set<std::size_t> seen;
  for (const Place& place : places) {
    const auto [entry, is_new] = numbers_.try_emplace({scope, place}, lines_.size());
    if (is_new) lines_.push_back({scope, place});
    if (!seen.insert(entry->second).second) continue;
    stack.lines.push_back(entry->second);
    lines_[entry->second].weight += weight;
  }
  lines_[stack.lines.front()].self += weight;
}

bool CostliestLine::PassesOn(std::size_t line) const {
  std::vector<double> below(lines_.size());
  for (const Stack& stack : stacks_) {
    const auto at = std::ranges::find(stack.lines, line);
    if (at == stack.lines.end()) continue;
    for (auto deeper = stack.lines.begin(); deeper != at; ++deeper) below[*deeper] += stack.weight;
  }
  return 2 * std::ranges::max(below) > lines_[line].weight;
}

std::optional<CostliestLine::Found> CostliestLine::Find() const {
  if (lines_.empty()) return std::nullopt;
  constexpr double kNearlyEverything = 0.9;
  // Each takes a pass over the stacks.
  constexpr int kMostTries = 200;
  std::vector<std::size_t> order(lines_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return lines_[i].weight; });
  int tries = 0;
  for (const std::size_t i : order) {
    const Found& line = lines_[i];
    if (2 * line.self >= line.weight) return line;
    if (line.weight >= kNearlyEverything * scopes_.at(line.scope)) continue;
    if (++tries <= kMostTries && !PassesOn(i)) return line;
  }
  return std::ranges::max(lines_, {}, &Found::self);
}

}  // namespace stackpoll
