#include "analysis/gpu/kernel_lines.h"

#include <set>
#include <utility>

#include "analysis/stats/tally.h"

namespace stackpoll {
namespace {

// The stall reasons of one line, with that line's samples in each batch as the trial.
struct Stalls {
  Tally tally;
  Counters<std::string_view> reasons;
  double in_batch = 0;
  double samples = 0;
};

class KernelTally {
 public:
  KernelTally(const Profile& profile, const OwnCode& own_code, bool shows_all)
      : profile_(profile), own_code_(own_code), shows_all_(shows_all) {}

  void AddBatch(const KernelBatch& batch, bool weigh_by_time) {
    double count = 0;
    for (const PcSampleRow* sample : batch.samples) count += static_cast<double>(sample->count);
    const double weight = weigh_by_time ? static_cast<double>(batch.traced_ns) : count;
    if (count == 0 || weight == 0) return;
    samples_ += count;
    if (weigh_by_time) blurred_ += std::min(static_cast<double>(batch.blurred_ns), weight);
    batches_.push_back({weight});
    std::set<Stalls*> touched;
    for (const PcSampleRow* sample : batch.samples) {
      const double amount = weight * static_cast<double>(sample->count) / count;
      batches_.back().by_stack[sample->stack] += amount;
      for (const Tally::Counter counter : CountersOf(sample->stack)) {
        tally_.Add(counter, amount);
        const auto line = stalls_.find(counter);
        if (line == stalls_.end()) continue;
        Stalls& stalls = line->second;
        stalls.tally.Add(stalls.reasons.Of(sample->stall, stalls.tally), amount);
        stalls.in_batch += amount;
        stalls.samples += static_cast<double>(sample->count);
        touched.insert(&stalls);
      }
    }
    tally_.EndTrial(weight);
    for (Stalls* stalls : touched) stalls->tally.EndTrial(std::exchange(stalls->in_batch, 0));
  }

  void Finish(const Estimator& estimator, KernelReport& kernel) {
    kernel.batches = std::move(batches_);
    kernel.pc_samples = samples_;
    kernel.shows_all = shows_all_;
    kernel.blur = blurred_ > 0 ? blurred_ / tally_.trials().m : 0;
    const auto row = [&](const Place& place, Tally::Counter counter) {
      const bool is_kernel = kernel.Is(place);
      const Share part =
          Widened(estimator.OfBatches(tally_.hits(counter), tally_.trials(), samples_),
                  is_kernel ? 0 : kernel.blur);
      return KernelLine{place, Product(kernel.total, part), part, is_kernel};
    };
    for (const auto& [place, counter] : functions_) kernel.functions.push_back(row(place, counter));
    for (const auto& [place, counter] : lines_) {
      KernelLine& line = kernel.lines.emplace_back(row(place, counter));
      const Stalls& stalls = stalls_.at(counter);
      for (const auto& [reason, stalled] : stalls.reasons) {
        line.stalls.push_back(
            {std::string{reason}, estimator.OfBatches(stalls.tally.hits(stalled),
                                                      stalls.tally.trials(), stalls.samples)});
      }
      SortByShare(line.stalls, &NamedShare::share);
    }
    SortByShare(kernel.functions, &KernelLine::in_kernel);
    SortByShare(kernel.lines, &KernelLine::in_kernel);
  }

 private:
  const std::set<Tally::Counter>& CountersOf(Id stack) {
    const auto [entry, is_new] = stacks_.try_emplace(stack);
    if (!is_new) return entry->second;
    for (const FrameRow* frame : own_code_.Shown(stack, shows_all_)) {
      const Tally::Counter counter = lines_.Of(own_code_.RowOf(*frame), tally_);
      stalls_.try_emplace(counter);
      entry->second.insert(counter);
    }
    for (const FrameRow* frame : FramesOf(profile_, stack)) {
      entry->second.insert(functions_.Of({.function = frame->function}, tally_));
    }
    return entry->second;
  }

  const Profile& profile_;
  const OwnCode& own_code_;
  const bool shows_all_;
  Tally tally_;
  Counters<Place> lines_;
  Counters<Place> functions_;
  std::map<Tally::Counter, Stalls> stalls_;  // By line.
  std::map<Id, std::set<Tally::Counter>> stacks_;
  std::vector<WeightedBatch> batches_;
  double samples_ = 0;
  double blurred_ = 0;
};

}  // namespace

void DivideKernel(const Profile& profile, const OwnCode& own_code, const Estimator& estimator,
                  const std::map<Id, KernelBatch>& batches, KernelReport& kernel) {
  std::set<Id> stacks;
  bool traced = false;  // A kernel that never ends has samples, and no time to weight them by.
  for (const auto& [id, batch] : batches) {
    traced |= batch.traced_ns > 0 && !batch.samples.empty();
    for (const PcSampleRow* sample : batch.samples) stacks.insert(sample->stack);
  }
  KernelTally tally(profile, own_code, own_code.ShowsAll(stacks));
  for (const auto& [id, batch] : batches) tally.AddBatch(batch, traced);
  tally.Finish(estimator, kernel);
}

}  // namespace stackpoll
