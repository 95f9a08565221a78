#include "analysis/host/group_shares.h"

#include <fmt/format.h>

#include <utility>

#include "analysis/names/short_names.h"
#include "analysis/selection.h"
#include "analysis/trunk.h"
#include "base/sort_unique.h"
#include "base/text.h"
#include "profile/waits.h"
#include "runtimes/python.h"

namespace stackpoll {
namespace {

// Drift is reported when even the 99.9% intervals of the two halves are this far apart.
constexpr double kDriftGap = 0.05;

}  // namespace

GroupShares::GroupShares(const GroupedProfile& grouped, const ThreadGroup& group)
    : profile_(grouped.profile()),
      own_code_(grouped.own_code()),
      functions_(grouped.functions()),
      roles_(grouped.roles()),
      torch_names_(grouped.torch()),
      group_(group),
      has_own_code_(own_code_.IsInAny(group.stacks)),
      shows_all_(grouped.shows_all(&group - grouped.groups().data())) {
  for (const WaitKind& kind : kWaitKinds) {
    if (kind.always_listed) blocked_by_.Of(kind.name, tally_);
  }
  for (const ThreadState& state : kThreadStates) {
    if (state.always_listed) states_.Of(state.name, tally_);
  }
}

const GroupShares::StackCounters& GroupShares::CountersOf(Id stack) {
  const auto [entry, is_new] = stacks_.try_emplace(stack);
  if (!is_new) return entry->second;
  StackCounters& counters = entry->second;
  const Frames shown = own_code_.Shown(stack, shows_all_);
  for (const FrameRow* frame : shown) {
    const auto [known, is_new_frame] = line_of_frame_.try_emplace(frame->id);
    if (is_new_frame) known->second = line_totals_.Of(own_code_.RowOf(*frame), tally_);
    counters.lines.push_back(known->second);
  }
  // A line or function counts once in a stack, whatever the recursion.
  SortUnique(counters.lines);
  std::vector<Tally::Counter> all = counters.lines;
  if (!shown.empty()) all.push_back(line_selves_.Of(own_code_.RowOf(*shown.front()), tally_));

  const Frames frames = FramesOf(profile_, stack);
  for (const FrameRow* frame : frames) {
    const auto [known, is_new_frame] = function_of_frame_.try_emplace(frame->id);
    if (is_new_frame) known->second = function_totals_.Of(functions_.IdOf(*frame), tally_);
    all.push_back(known->second);
    if (IsImport(frame->file, frame->function)) all.push_back(importing_);
  }
  if (!frames.empty()) {
    all.push_back(function_selves_.Of(functions_.IdOf(*frames.front()), tally_));
  }
  for (const TorchKey& key : torch_names_.KeysOf(stack)) {
    all.push_back(torch_.Of(key, tally_));
    counters.has_operator |= key.kind == TorchKey::Kind::kOperator;
  }
  has_own_native_ |= std::ranges::any_of(
      shown, [](const FrameRow* frame) { return !frame->python && frame->line > 0; });
  SortUnique(all);
  counters.all.assign(all.begin(), all.end());
  counters.lines.shrink_to_fit();
  counters.lacks_callers = UnknownCallerOf(profile_, stack) != nullptr;
  counters.has_python = std::ranges::any_of(frames, &FrameRow::python);
  return counters;
}

void GroupShares::Add(const Observation& thread) {
  ++threads_now_;
  tally_.BeginSample(thread.state, *thread.run);
  active_now_ = active_now_ || DescribeState(thread.state).active ||
                (thread.run->callback != 0 && thread.stack != kNoId);
  incomplete_ += thread.run->complete ? 0 : 1;
  cut_ += thread.run->cut ? 1 : 0;
  unread_ += !thread.run->complete && thread.run->stack == kNoId ? 1 : 0;
  const Tally::Counter state = states_.Of(thread.state, tally_);
  tally_.Add(state);
  if (thread.state == state::kBlocked) tally_.Add(blocked_by_.Of(roles_.WaitOf(thread), tally_));
  if (by_process_)
    by_process_->Add(profile_.threads[Index(thread.thread)].process, thread.stack, state,
                     thread.run->InDoubt());
  const StackCounters& counters = CountersOf(thread.stack);
  // Python frames reach their start even where the native ones do not.
  rootless_ += !thread.run->complete && (thread.run->cut || !counters.has_python) ? 1 : 0;
  if (!thread.run->complete && !counters.has_operator) tally_.Add(unknown_operator_);
  for (const Tally::Counter counter : counters.all) tally_.Add(counter);
  if (thread.state == state::kCpu) kernel_time_.Add(*thread.run, counters.lines);
  if (counters.lacks_callers) {
    ++unplaced_;
    for (const Tally::Counter counter : counters.all) ++unplaced_hits_[counter];
  }

  for (const RangeSampleRow& row : thread.ranges) tally_.Add(ranges_.Of(row.range_id, tally_));

  if (thread.state != state::kGpuWait) return;
  for (const Tally::Counter line : counters.lines) {
    if (thread.tracing == Observation::Tracing::kUntraced)
      tally_.Add(untraced_waits_.Of(line, tally_));
    for (const Id operation : thread.WaitsFor()) tally_.Add(waits_[line].Of(operation, tally_));
  }
}

void GroupShares::AddRun(const SampleRow& run) {
  const auto counters =
      stacks_.find(run.state == kFilteredOut || run.state == state::kLoopIdle ? kNoId : run.stack);
  if (counters == stacks_.end()) return stretches_.Add(run, {}, false);
  stretches_.Add(run, counters->second.lines, counters->second.has_python);
}

void GroupShares::EndInstant() {
  tally_.EndTrial(std::exchange(threads_now_, 0));
  if (by_process_) by_process_->EndInstant();
  active_instants_ += std::exchange(active_now_, false) ? 1 : 0;
}

bool GroupShares::RunsPython() const {
  return std::ranges::any_of(stacks_, [](const auto& stack) { return stack.second.has_python; });
}

Share GroupShares::TotalOf(Tally::Counter counter, const Estimator& estimator) const {
  const auto hits = unplaced_hits_.find(counter);
  const std::int64_t without = unplaced_ - (hits != unplaced_hits_.end() ? hits->second : 0);
  return WithUnplaced(tally_.ShareOf(counter, estimator),
                      static_cast<double>(without) / tally_.trials().m);
}

GroupReport GroupShares::Finish(const Estimator& estimator,
                                std::span<const double> uncertainties) const {
  const auto share = [&](Tally::Counter counter) { return tally_.ShareOf(counter, estimator); };
  GroupReport report{
      .name = group_.name,
      .entry = group_.entry,
      .processes = {group_.processes.begin(), group_.processes.end()},
      .program = group_.program,
      .of_first_kind = group_.kind == 0,
      .main = group_.main,
      .tid = profile_.threads[Index(group_.threads.front())].tid,
      .runs_python = RunsPython(),
      .threads = group_.main ? std::ssize(group_.processes) : std::ssize(group_.threads),
      .samples = static_cast<std::int64_t>(tally_.trials().count),
      .thread_samples = static_cast<std::int64_t>(tally_.trials().m),
      .active_instants = active_instants_,
      .trials = tally_.trials(),
      .uncertain_samples = tally_.uncertain_samples(),
      .blurred_samples = tally_.blurred_samples(),
      .incomplete_stacks = incomplete_,
      .lineless_stacks = has_own_native_ ? incomplete_ : rootless_,
      .cut_stacks = cut_,
      .unread_stacks = unread_,
      .lines = Lines(estimator)};
  for (const auto& [name, counter] : states_) {
    report.states.push_back({std::string{name}, tally_.ShareOfState(counter, estimator)});
  }
  kernel_time_.AddTo(report, profile_, estimator);
  for (const auto& [id, counter] : function_totals_) {
    const Function& function = functions_.all()[Index(id)];
    report.functions.push_back({function.name, function.module, TotalOf(counter, estimator),
                                share(function_selves_.Find(id)), function.file, function.line,
                                function.qualifier});
  }
  if (tally_.hits(importing_).k > 0) {
    report.importing = share(importing_);
    report.functions.push_back(
        {std::string{kImport}, "", share(importing_), share(Tally::kNeverHit)});
  }
  for (const auto& [name, counter] : blocked_by_)
    report.blocked_by.push_back({std::string{name}, share(counter)});
  SortByShare(report.blocked_by, &NamedShare::share);
  for (const auto& [range, counter] : ranges_) {
    report.ranges.push_back({profile_.ranges[Index(range)].name, share(counter)});
  }
  if (tally_.hits(unknown_operator_).k > 0) report.torch.rest = share(unknown_operator_);
  for (const auto& [key, counter] : torch_) {
    Share part = share(counter);
    if (key.kind == TorchKey::Kind::kOperator)
      part.high = std::min(part.high + report.torch.rest.high, 1.0);
    AddTorchShare(key, part, report.torch);
  }
  SortByShare(report.ranges, &NamedShare::share);
  SortByShare(report.states, &NamedShare::share);
  SortByShare(report.functions, &FunctionShare::total);
  if (by_process_) AddSpreads(report, estimator, uncertainties);
  return report;
}

void GroupShares::AddSpreads(GroupReport& report, const Estimator& estimator,
                             std::span<const double> uncertainties) const {
  auto spreads = by_process_->Spreads(
      [this](Id stack) { return std::span{stacks_.at(stack).lines}; }, estimator, uncertainties);
  const auto take = [&](Tally::Counter counter) {
    auto entry = spreads.extract(counter);
    return entry ? std::optional{std::move(entry.mapped())} : std::nullopt;
  };
  for (const auto& [state, counter] : states_) {
    if (std::optional<Spread> spread = take(counter))
      report.state_spreads.emplace(state, std::move(*spread));
  }
  for (LineShare& line : report.lines) line.spread = take(line_totals_.Find(line.place));
}

// Borrowed waits are worth only the samples that lend them, and untraced ones may be for anything.
Share GroupShares::ShareOfWait(Tally::Counter line, Tally::Counter waiting,
                               const Estimator& estimator) const {
  Share share = tally_.ShareOf(waiting, estimator);
  if (profile_.lent_part < 1) {
    const Share lent = estimator.Binomial(share.fraction, share.n * profile_.lent_part);
    share = {share.fraction, std::min(share.low, lent.low), std::max(share.high, lent.high),
             std::nullopt, lent.n};
  }
  share.high =
      std::min(share.high + tally_.hits(untraced_waits_.Find(line)).k / tally_.trials().m, 1.0);
  return share;
}

std::vector<LineShare> GroupShares::Lines(const Estimator& estimator) const {
  const auto share = [&](Tally::Counter counter) { return tally_.ShareOf(counter, estimator); };
  std::vector<LineShare> lines;
  for (const auto& [place, counter] : line_totals_) {
    LineShare line{place, TotalOf(counter, estimator), share(line_selves_.Find(place))};
    line.system = kernel_time_.OfLine(counter, estimator);
    line.longest_s = stretches_.Longest(counter);
    if (const auto waits = waits_.find(counter); waits != waits_.end()) {
      for (const auto& [operation, waiting] : waits->second) {
        const OperationRow& row = profile_.operations[Index(operation)];
        line.waits_for.push_back({row.name, ShareOfWait(counter, waiting, estimator),
                                  row.kind == operation_kind::kCopy});
      }
    }
    SortByShare(line.waits_for, &OperationShare::share);
    lines.push_back(std::move(line));
  }
  // Of a caller and a callee with the same total, the caller comes first.
  std::ranges::stable_sort(lines, {}, [](const LineShare& line) { return line.self.fraction; });
  SortByShare(lines, &LineShare::total);
  // Where many stacks end early, a line that is on all the others is no trunk.
  constexpr double kLeastTrunk = 0.95;
  const double with_root =
      std::max(1 - static_cast<double>(rootless_) / tally_.trials().m, kLeastTrunk);
  MarkTrunk(lines, with_root, group_.stacks, own_code_, shows_all_);
  if (shows_all_ && !own_code_.all_frames()) MarkWrappers(lines, group_.stacks, own_code_);
  if (!own_code_.all_frames()) MarkInherited(lines, group_.stacks, profile_, own_code_);
  return lines;
}

std::optional<std::string> GroupShares::FindDrift() const {
  const Estimator strict(0.999, IntervalMethod::kWilson);
  const Trials& early = first_half_.trials();
  const Trials late = tally_.trials() - early;
  std::optional<std::string> finding;
  double widest = kDriftGap;
  const auto compare = [&](std::string_view what, Tally::Counter counter) {
    const Share a = strict.OfInstants(first_half_.hits(counter), early);
    const Share b = strict.OfInstants(tally_.hits(counter) - first_half_.hits(counter), late);
    const double gap = std::max(a.low - b.high, b.low - a.high);
    if (gap <= widest) return;
    widest = gap;
    finding = fmt::format("{} took {:.0f}% of the first half and {:.0f}% of the second", what,
                          100 * a.fraction, 100 * b.fraction);
  };
  for (const auto& [place, counter] : line_totals_) {
    if (place.line > 0) compare(fmt::format("{}:{}", BaseName(place.file), place.line), counter);
  }
  for (const auto& [name, counter] : states_) compare(fmt::format("the state {}", name), counter);
  // Native frames come with a part of Python's samples, and that part varies.
  if (RunsPython()) return finding;
  for (const auto& [id, counter] : function_totals_) {
    const Function& function = functions_.all()[Index(id)];
    if (!finding && !function.name.empty())
      compare(Qualified(ShortName(function.name), function.qualifier), counter);
  }
  return finding;
}

}  // namespace stackpoll
