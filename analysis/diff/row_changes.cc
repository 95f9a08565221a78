#include "analysis/diff/row_changes.h"

#include <fmt/format.h>

#include <cmath>

namespace stackpoll {
namespace {

// Of a run. Small rows vary far more than large ones, as with what the page cache holds.
constexpr double kLeastChange = 0.005;

using Runs = std::vector<RunSections>;

const Section* SectionOf(const RunSections& run, const std::string& key) {
  const auto found = run.sections.find(key);
  return found != run.sections.end() ? &found->second : nullptr;
}

std::vector<const Section*> SectionsWith(const Runs& runs, const std::string& key) {
  std::vector<const Section*> sections;
  for (const RunSections& run : runs) {
    if (const Section* section = SectionOf(run, key)) sections.push_back(section);
  }
  return sections;
}

// What each run has of one row.
struct RowValues {
  RowValues(const Runs& runs, const std::string& section_key, const std::string& key) {
    for (const RunSections& run : runs) {
      const Section* section = SectionOf(run, section_key);
      const auto row =
          section != nullptr ? section->rows.find(key) : decltype(section->rows.end()){};
      const bool has = section != nullptr && row != section->rows.end();
      last = has ? row->second.share : (section != nullptr ? section->absent : Share{});
      const double whole = section != nullptr ? run.seconds * section->threads : 0;
      shares.push_back(Estimate::Of(last));
      seconds.push_back(Estimate::Of(last, whole));
      trials += last.n;
      if (section != nullptr)
        selected += whole * section->selected / static_cast<double>(runs.size());
      if (const double ns = has ? row->second.mean_ns : 0; ns > 0) mean_ns.push_back({ns, ns, ns});
    }
  }

  Share MeanShare() const {
    const Estimate mean = MeanOf(shares);
    return shares.size() == 1 ? last : Share{mean.value, mean.low, mean.high, std::nullopt, trials};
  }

  std::vector<Estimate> shares;
  std::vector<Estimate> seconds;
  std::vector<Estimate> mean_ns;
  Share last;
  double trials = 0;
  double selected = 0;
};

}  // namespace

void NoteBlindSpot(const std::string& text, Diff& diff) {
  diff.warnings.push_back({"not-compared", text});
  diff.blind_spots.push_back(text);
}

RowChanges::RowChanges(const BothSides& runs, Diff& diff) : runs_(runs) {
  std::set<std::string> keys;
  for (const Runs& side : runs) {
    for (const RunSections& run : side) {
      for (const auto& [key, section] : run.sections) {
        if (!section.idle) keys.insert(key);
      }
    }
  }
  for (const std::string& key : keys) MatchSection(key, diff);
}

void RowChanges::MatchSection(const std::string& key, Diff& diff) {
  const std::array sides = {SectionsWith(runs_[0], key), SectionsWith(runs_[1], key)};
  const Section& any = *sides[sides[1].empty() ? 0 : 1].front();
  // Threads that a run lacks took no time in it, but a GPU may have gone unrecorded.
  if ((sides[0].empty() || sides[1].empty()) && (!diff.time || any.on_gpu)) {
    const std::string text =
        fmt::format("only the {} profile has {}, so its shares are not compared",
                    sides[1].empty() ? "first" : "second", any.label);
    if (sides[0].empty() && !diff.time) return NoteBlindSpot(text, diff);
    return void(diff.warnings.push_back({"not-compared", text}));
  }
  if (!sides[0].empty() && sides[0].front()->has_kernels != any.has_kernels) {
    return void(diff.warnings.push_back(
        {"not-compared", fmt::format("only the {} profile has the kernels of {}, so they are not "
                                     "compared; record both with --gpu kernels or lines",
                                     any.has_kernels ? "second" : "first", any.label)}));
  }
  const bool unlike = !sides[0].empty() && sides[0].front()->has_lines != any.has_lines;
  if (unlike) {
    diff.warnings.push_back(
        {"not-compared", fmt::format("only one profile has line information for {}, so only rows "
                                     "that both have are compared; build both with -g",
                                     any.label)});
  }
  std::set<std::string> undivided;
  std::map<std::string, Matched> rows;
  for (const std::size_t side : {0U, 1U}) {
    for (const Section* section : sides.at(side)) {
      undivided.insert(section->undivided.begin(), section->undivided.end());
      for (const auto& [name, row] : section->rows) {
        const auto [entry, is_new] = rows.try_emplace(name);
        const bool added = is_new ? side == 1 : entry->second.row.added;
        const std::int64_t line_before =
            side == 0 ? row.identity.place.line : entry->second.row.line_before;
        DiffRow& matched = (entry->second = {row.table, row.identity}).row;
        std::tie(matched.added, matched.removed, matched.line_before) =
            std::tuple{added, side == 0, line_before};
      }
    }
  }
  for (auto& [name, matched] : rows) {
    // Those are changes in what is known, and not in the program.
    const DiffRow& row = matched.row;
    if (!undivided.contains(row.kernel) && !(unlike && (row.added || row.removed)))
      rows_.emplace(Key{key, name}, std::move(matched));
  }
}

// The rows that could be flagged at all. Those with the same figures are flagged together.
std::size_t RowChanges::CountLargeRows() const {
  std::set<std::pair<double, double>> figures;
  for (const auto& [key, matched] : rows_) {
    const DiffRow& row = matched.row;
    if (std::max(row.before.fraction, row.after.fraction) > kLeastChange)
      figures.emplace(row.before.fraction, row.after.fraction);
  }
  return figures.size();
}

void RowChanges::Measure(const Key& key, DiffRow& row, const Diff& diff, const BothSides& strict,
                         const Estimator& estimator) const {
  const RowValues from(strict[0], key.first, key.second);
  const RowValues to(strict[1], key.first, key.second);
  // A row whose time varies by some part moves its share by this much of that part.
  const double leverage = std::max(row.before.fraction * (1 - row.before.fraction),
                                   row.after.fraction * (1 - row.after.fraction));
  row.change =
      ChangeBetween(from.shares, to.shares, {kAssumedNoise * leverage, kLeastChange}, estimator);
  const auto allowance = [&](const Changed& times, double least) {
    const double assumed = kAssumedNoise * std::min(times.before.value, times.after.value);
    const double one_sided = row.added || row.removed
                                 ? kAssumedNoise * std::max(times.before.value, times.after.value)
                                 : 0;
    return NoiseAllowance{std::max(assumed, one_sided),
                          std::max(least, diff.per_unit ? assumed : 0)};
  };
  if (row.seconds) {
    row.seconds->change =
        ChangeBetween(from.seconds, to.seconds,
                      allowance(*row.seconds, kLeastChange * diff.before.seconds), estimator);
    row.selected_change =
        diff.selects ? to.selected - from.selected : diff.after.seconds - diff.before.seconds;
  }
  if (from.mean_ns.empty() || to.mean_ns.empty()) return;
  Changed& mean = row.mean_ns.emplace(Changed{MeanOf(from.mean_ns), MeanOf(to.mean_ns)});
  // Tracing itself moves a kernel's time by about a microsecond.
  constexpr double kLeastKernelNs = 1000;
  mean.change =
      ChangeBetween(from.mean_ns, to.mean_ns,
                    allowance(mean, std::max(kLeastKernelNs, 0.01 * mean.before.value)), estimator);
}

void RowChanges::FindWrappers() {
  constexpr double kAlike = 0.1;
  const auto leads_to = [](const Matched* from, const Matched* to) {
    while (from != nullptr && from != to) from = from->callee;
    return from == to;
  };
  for (const Runs& side : runs_) {
    for (const auto& [section_key, section] : side.front().sections) {
      for (const auto& [name, callees] : section.callees) {
        const auto caller = rows_.find({section_key, name});
        for (const std::string& other : callees) {
          const auto callee = rows_.find({section_key, other});
          if (caller == rows_.end() || callee == rows_.end() || caller->second.callee != nullptr)
            continue;
          const DiffRow& outer = caller->second.row;
          const DiffRow& inner = callee->second.row;
          if (std::abs(inner.judged().value - outer.judged().value) <=
                  kAlike * std::abs(outer.judged().value) &&
              (inner.significant() || !outer.significant()) &&
              !leads_to(&callee->second, &caller->second))
            caller->second.callee = &callee->second;
        }
      }
    }
  }
  std::multimap<std::size_t, std::pair<Matched*, const Place*>> by_distance;
  for (auto& [key, matched] : rows_) {
    std::size_t distance = 0;
    Matched* inner = &matched;
    for (; inner->callee != nullptr; inner = inner->callee) ++distance;
    matched.row.wraps = distance > 0;
    // Nameless code has nothing to be listed by.
    if (distance > 0 && matched.row.place != Place{})
      by_distance.insert({distance, {inner, &matched.row.place}});
  }
  for (const auto& [distance, call] : by_distance) call.first->row.callers.push_back(*call.second);
}

void RowChanges::AddTo(Diff& diff, const BothSides& strict, const Estimator& estimator) && {
  for (auto& [key, matched] : rows_) {
    const RowValues from(runs_[0], key.first, key.second);
    const RowValues to(runs_[1], key.first, key.second);
    matched.row.before = from.MeanShare();
    matched.row.after = to.MeanShare();
    if (diff.time) matched.row.seconds = {MeanOf(from.seconds), MeanOf(to.seconds)};
  }
  const Estimator of_spread =
      estimator.Simultaneous(static_cast<double>(std::max<std::size_t>(CountLargeRows(), 1)));
  for (auto& [key, matched] : rows_) Measure(key, matched.row, diff, strict, of_spread);
  FindWrappers();
  for (auto& [key, matched] : rows_) (diff.*matched.table).push_back(std::move(matched.row));
  for (std::vector<DiffRow>* rows : {&diff.lines, &diff.functions, &diff.kernels})
    std::ranges::stable_sort(*rows, std::greater{},
                             [](const DiffRow& row) { return std::abs(row.judged().value); });
}

}  // namespace stackpoll
