#include "analysis/stats/spread.h"

#include <cmath>
#include <numeric>

namespace stackpoll {
namespace {

// A process that was seen at fewer instants says nothing by itself.
constexpr double kFewestInstants = 20;

struct Compared {
  Id process;
  double samples;
  double trials;
  double uncertainty;
};

class SpreadFinder {
 public:
  SpreadFinder(std::vector<Compared> processes, const Estimator& estimator, std::size_t rows)
      : processes_(std::move(processes)),
        each_(estimator.Simultaneous(static_cast<double>(processes_.size()))),
        strict_(estimator.Simultaneous(static_cast<double>(processes_.size() * rows))) {}

  Spread Find(const std::vector<double>& fractions) const {
    std::vector<std::size_t> order(fractions.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t i) { return fractions[i]; });
    const auto share = [&](std::size_t i) {
      return ProcessShare{processes_[i].process, ShareOf(i, fractions[i], each_)};
    };
    // Of an even number, each is compared with the middle one on the other side.
    const std::size_t below = order[(order.size() - 1) / 2];
    const std::size_t above = order[order.size() / 2];
    Spread spread{std::ssize(order), share(order.front()), share(below), share(order.back())};
    for (const std::size_t i : order) {
      if (Exceeds(i, below, fractions) || Exceeds(above, i, fractions))
        spread.differing.push_back(share(i));
    }
    const double middle = (fractions[below] + fractions[above]) / 2;
    std::ranges::stable_sort(spread.differing, std::greater{}, [&](const ProcessShare& one) {
      return std::abs(one.share.fraction - middle);
    });
    return spread;
  }

 private:
  Share ShareOf(std::size_t i, double fraction, Estimator estimator) const {
    estimator.set_uncertainty(processes_[i].uncertainty);
    return estimator.WithUncertainty(estimator.Binomial(fraction, processes_[i].trials));
  }

  bool Exceeds(std::size_t a, std::size_t b, const std::vector<double>& fractions) const {
    // Most are settled without the intervals, which are slow for small counts.
    const double variance = fractions[a] * (1 - fractions[a]) / processes_[a].trials;
    if (fractions[a] - fractions[b] <= strict_.z() / 2 * std::sqrt(variance)) return false;
    return Difference(Estimate::Of(ShareOf(a, fractions[a], strict_)),
                      Estimate::Of(ShareOf(b, fractions[b], strict_)))
               .low > 0;
  }

  std::vector<Compared> processes_;
  Estimator each_;
  Estimator strict_;
};

}  // namespace

void ProcessCounts::Add(Id process, Id stack, Tally::Counter state, double in_doubt) {
  // The samples of a merged file come in a row.
  if (latest_ == nullptr || latest_->first != process)
    latest_ = &*processes_.try_emplace(process).first;
  Counts& counts = latest_->second;
  if (counts.now++ == 0) present_.push_back(&counts);
  ++counts.stacks[stack];
  ++counts.states[state];
  counts.uncertain += in_doubt;
}

void ProcessCounts::EndInstant() {
  for (Counts* counts : present_) {
    const double m = std::exchange(counts->now, 0);
    ++counts->instants;
    counts->samples += m;
    counts->most_threads = std::max(counts->most_threads, m);
  }
  present_.clear();
}

std::map<Tally::Counter, Spread> ProcessCounts::Spreads(
    const LinesOf& lines_of, const Estimator& estimator,
    std::span<const double> uncertainties) const {
  std::vector<Compared> compared;
  std::unordered_map<Tally::Counter, std::vector<std::pair<std::size_t, double>>> hits;
  for (const auto& [process, counts] : processes_) {
    if (counts.instants < kFewestInstants) continue;
    const auto add = [&](Tally::Counter counter, double samples) {
      auto& list = hits[counter];
      if (list.empty() || list.back().first != compared.size())
        list.emplace_back(compared.size(), 0);
      list.back().second += samples;
    };
    for (const auto& [state, samples] : counts.states) add(state, samples);
    for (const auto& [stack, samples] : counts.stacks) {
      for (const Tally::Counter line : lines_of(stack)) add(line, samples);
    }
    // No burst of threads in step can make the instants worth fewer trials than this.
    compared.push_back({process, counts.samples, counts.samples / counts.most_threads,
                        uncertainties[Index(process)] + counts.uncertain / counts.samples});
  }
  std::map<Tally::Counter, Spread> spreads;
  if (compared.size() < 2) return spreads;
  const SpreadFinder finder(compared, estimator, hits.size());
  for (const auto& [counter, list] : hits) {
    std::vector<double> fractions(compared.size());
    for (const auto& [i, samples] : list) fractions[i] = samples / compared[i].samples;
    spreads.emplace(counter, finder.Find(fractions));
  }
  return spreads;
}

}  // namespace stackpoll
