#include "record/recording.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "base/secrets/secrets.h"
#include "process/permission.h"
#include "process/rank.h"
#include "process/rank_cores.h"
#include "record/output_name.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;

Warning ExplainLostAccess(const Process& process) {
  std::string cause = "the target changed its privileges; use sudo";
  try {
    CheckCanSample(process);
  } catch (const Error& error) {
    cause = error.Sentence();
  }
  return {"access-lost", "sampling ended early: " + cause};
}

}  // namespace

void AllowManyOpenFiles() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Recording::Recording(const RecordOptions& options, const Signals& signals, GpuPlan gpu,
                     RecordedCommand* command)
    : options_(options),
      signals_(signals),
      command_(command),
      job_(command != nullptr ? std::vector{command->pid()} : options.pids, options.search,
           options.follows_children()),
      output_(OutputPath(options, job_.roots().front()->process)),
      sampler_(job_, MakeEngine(options.engine, job_, options.plan.MeanRate()),
               command != nullptr ? Sampler::Until::kFirstIsGone : Sampler::Until::kAllAreGone),
      // A bar would garble what a launched command prints.
      progress_(!options.quiet && command == nullptr),
      gpu_(std::move(gpu), job_, sampler_, recorder_, [this] { return IsCancelled(); }) {}

std::string Recording::Run() {
  ProcessRow row{.host = HostName(),
                 .command = MaskSecrets(options_.command),
                 .engine = std::string{sampler_.engine_name()}};
  if (const std::optional<Rank> rank = ActingRank(options_)) {
    row.rank = rank->number;
    row.ranks = rank->count;
  }
  const bool by_range = options_.range != SampledRange::kAll;
  const bool quiet = options_.quiet || options_.live || row.rank.value_or(0) != 0;
  const Time start = Prepare();
  output_.Publish();
  recorder_.Start({output_.path(), start, job_.roots(), row, options_.save_source, by_range,
                   options_.plan, quiet});
  const SamplingEnd end = Sample(start);
  progress_.Show("finishing");
  AddClosingWarnings(end);
  gpu_.Finish();
  const bool whole = command_ != nullptr && end == SamplingEnd::kTargetExited &&
                     options_.delay == Duration::zero() && !by_range;
  recorder_.Finish(sampler_.progress(), whole);
  output_.Sync();
  if (const std::optional<Error> failure = gpu_.failure()) {
    output_.Demote();
    throw Error(*failure);
  }
  return output_.path();
}

void Recording::AddClosingWarnings(SamplingEnd end) {
  const Plan& plan = options_.plan;
  if (end == SamplingEnd::kTargetExited && (plan.samples || plan.duration)) {
    recorder_.Add(Warning{"target-exited",
                          "the target exited before sampling was over; what was taken is kept"});
  }
  for (const TargetPtr& root : job_.roots()) {
    if (root->lost_access) recorder_.Add(ExplainLostAccess(root->process));
  }
  if (const auto [cause, count] = job_.skipped(); count > 0) {
    recorder_.Add(Warning{
        "children-skipped",
        fmt::format("{} of the descendants could not be sampled. The first: {}", count, cause)});
  }
  if (std::optional<Warning> warning = monitor_.ExplainImprecision()) recorder_.Add(*warning);
}

bool Recording::IsAnyAlive() const {
  return std::ranges::any_of(job_.Targets(), [](const TargetPtr& target) {
    return target->process.LiveThread().has_value();
  });
}

// Returns the time at which the schedule is to start.
Time Recording::Prepare() {
  if (command_ != nullptr) {
    gpu_.Connect();
    command_->Start();
    job_.roots().front()->space.Refresh();
    return Clock::now() + options_.delay;
  }
  // The agent goes in after the delay, during which the target should pay nothing.
  const Time end = Clock::now() + options_.delay;
  for (Time now; (now = Clock::now()) < end && !interrupted_ && IsAnyAlive();) {
    progress_.Show(fmt::format("starting in {:.1f} s", Seconds(end - now)));
    Listen(std::min(end, now + 100ms));
  }
  progress_.Show("attaching");
  // A first look shows what each thread's stack needs, so that no sample has to go without.
  // A second one fetches that, which may wake the thread, before the first sample could see it.
  for (int look = 0; look < 2 && !interrupted_; ++look) {
    const auto whole = [](const ThreadSample& thread) { return thread.stack->complete; };
    const std::optional<std::vector<ThreadSample>> threads = sampler_.TakeSnapshot(250ms);
    if (!threads || std::ranges::all_of(*threads, whole)) break;
  }
  if (!interrupted_) gpu_.Connect();
  if (interrupted_) throw Error("interrupted before the first sample, so nothing was saved");
  if (!IsAnyAlive()) {
    throw Error(fmt::format("process {} exited before the first sample", options_.pids.front()),
                "attach sooner, or launch it with `stackpoll record -- COMMAND`");
  }
  return Clock::now();
}

SamplingEnd Recording::Sample(Time start) {
  sampler_.Start(options_.plan, start,
                 [this](InstantSample instant) { recorder_.Add(std::move(instant)); });
  progress_.Show("");
  // Besides what is shown, a process that starts CUDA after the attach needs looking after.
  const bool unattended = command_ != nullptr && !options_.live && !options_.precision;
  for (Time next_sweep; !sampler_.done();) {
    if (Clock::now() >= next_sweep) {
      job_.SweepIfWorthwhile();
      next_sweep = NextMultiple(Clock::now(), 500ms);
    }
    if (interrupted_ || recorder_.failed() || gpu_.failure() || gpu_.IsOutOfRanges() ||
        monitor_.Update(output_.path())) {
      sampler_.Stop();
    }
    gpu_.WatchForCuda();
    // The agent pauses the sampler and peeks at launches, at times of its own.
    if (gpu_.met_cuda()) sampler_.ForbidNaps();
    const SamplingProgress progress = sampler_.progress();
    if (!options_.live) progress_.Show(options_.plan, progress, monitor_.Status() + gpu_.Status());
    const Duration interval = unattended ? options_.plan.Stretch(100ms, progress.napping) : 100ms;
    Listen(NextMultiple(Clock::now(), interval), sampler_.done_fd());
    ReviewRanksCores(job_, progress.napping);
  }
  monitor_.Release();
  return sampler_.Join();
}

bool Recording::IsCancelled() {
  Listen(Clock::now());
  return interrupted_ || sampler_.done();
}

void Recording::Listen(Time deadline, int fd) {
  signals_.Wait(deadline, fd);
  for (const SignalInfo& signal : signals_.Take()) {
    if (command_ != nullptr) {
      command_->Report(signal);
      // The hard limit comes next, which would kill us.
      interrupted_ |= signal.ssi_signo == SIGXCPU && IsOwnAffair(signal);
    } else if (IsStopSignal(signal.ssi_signo)) {
      Suspend();
    } else {
      interrupted_ |= Signals::IsFatal(signal);
    }
  }
  if (command_ != nullptr) FollowCommand();
}

void Recording::FollowCommand() {
  interrupted_ |= command_->IsInterrupted();
  const bool stopped = command_->IsStopped();
  if (std::exchange(command_stopped_, stopped) == stopped) return;
  stopped ? sampler_.Pause() : sampler_.Resume();
}

void Recording::Suspend() {
  progress_.Show("");
  monitor_.Release();
  sampler_.Pause();
  sampler_.AwaitRest();
  static_cast<void>(raise(SIGSTOP));
  sampler_.Resume();
}

}  // namespace stackpoll
