#include "record/profile_stream.h"

#include <cmath>

#include "base/secrets/secrets.h"
#include "base/text.h"
#include "process/rank.h"
#include "profile/waits.h"
#include "runtimes/stack_owners.h"

namespace stackpoll {

ProfileStream::ProfileStream(Recorder::Setting setting)
    : setting_(std::move(setting)), writer_(setting_.path), downloads_(setting_.on_download) {
  const auto unix_time = std::chrono::system_clock::now() + (setting_.start - Clock::now());
  writer_.pending().run.started_unix_s = std::chrono::system_clock::to_time_t(unix_time);
  writer_.pending().run.started_unix_ns = Duration{unix_time.time_since_epoch()}.count();
  for (const TargetPtr& root : setting_.roots) MemberOf(root);
}

ProfileStream::Member& ProfileStream::MemberOf(const TargetPtr& target) {
  if (const auto known = members_.find(target->serial); known != members_.end())
    return known->second;
  ProcessRow row = setting_.process;
  row.pid = target->process.pid();
  if (target->parent) {
    const Member& parent = MemberOf(target->parent);
    row.parent = parent.row.id;
    std::tie(row.command, row.rank, row.ranks) =
        std::tie(parent.row.command, parent.row.rank, parent.row.ranks);
  }
  row.quota_millicores = quotas_.Of(target->process);
  row.cores = CountAllowedCores(target->process);
  row.id = builder_.NewId<ProcessRow>();
  Member& member = members_
                       .try_emplace(target->serial,
                                    Member{target, row, TargetFiles(*target, setting_.save_source)})
                       .first->second;
  writer_.pending().processes.push_back(std::move(row));
  Describe(member, "");
  return member;
}

// A child has its parent's command line until it calls exec. `name` is its main thread's, if that
// is new.
void ProfileStream::Describe(Member& member, const std::string& name) {
  if (!member.target->parent && !setting_.process.command.empty()) return;
  std::string command = member.target->space.ReadCommand();
  if (command.empty() && !name.empty()) {
    command = member.target->space.last_command();
    if (!Contains(command, name)) command = Contains(member.row.command, name) ? "" : name;
  }
  if (command.empty() || command == member.row.command) return;
  member.row.command = std::move(command);
  if (const std::optional<Rank> rank = RankOf(member.target->process)) {
    member.row.rank = rank->number;
    member.row.ranks = rank->count;
  }
  writer_.pending().processes.push_back(member.row);
}

void ProfileStream::operator()(const InstantSample& instant) {
  const auto forget = [&](std::uint64_t serial) {
    const auto thread = threads_.find(serial);
    if (thread != threads_.end()) builder_.EndRun(thread->second.row.id);
  };
  std::ranges::for_each(instant.gone, forget);
  // An instant at which no thread was left is no sample.
  if (!instant.threads.empty() || instant.has_staying) {
    const auto missed = static_cast<std::int64_t>(instant.progress.missed);
    const Id id = builder_.AddInstant(
        {.time_ns = (instant.time - setting_.start).count(),
         .lateness_ns = instant.lateness.count(),
         .queued_ns = instant.queued.count(),
         .missed = missed - std::exchange(missed_so_far_, missed),
         .disturbed = instant.time >= disturbed_from_ && instant.time < disturbed_until_});
    latest_id_ = id;
    sample_times_.AddInstant(MonotonicNs(instant.time), instant.progress.paused > paused_so_far_);
    paused_so_far_ = instant.progress.paused;
    for (const ThreadSample& sample : instant.threads) AddThread(sample.thread);
    for (const ThreadSample& sample : instant.threads) {
      AddSample(sample, id);
      const Thread& thread = threads_.at(sample.thread.serial);
      standstills_.Add(sample, thread.row.id, thread.symbolized.stack, thread.symbolized.state, id,
                       instant.time);
    }
    instants_with_cuda_ += met_cuda_call_ ? 1 : 0;
  }
  for (const std::uint64_t serial : instant.gone) {
    threads_.erase(serial);
    parties_.RemoveThread(serial);
    standstills_.RemoveThread(serial);
  }
  SetProgress(instant.progress);
  latest_ = instant.time;
  // Each process holds two files open, and a build or a script can start hundreds in a second.
  if (latest_ - pruned_at_ > std::chrono::milliseconds(50)) ForgetGoneProcesses();
}

void ProfileStream::operator()(const UsageReading& reading) {
  Profile& out = writer_.pending();
  for (auto [target, row] : reading.processes) {
    row.instant = latest_id_;
    row.process = MemberOf(target).row.id;
    out.usage.push_back(row);
  }
  for (auto [serial, row] : reading.threads) {
    row.instant = latest_id_;
    row.thread = threads_.at(serial).row.id;
    out.thread_times.push_back(row);
  }
}

void ProfileStream::operator()(const TaskReading& reading) {
  Member& member = MemberOf(reading.target);
  std::map<Id, double> by_stack;
  const auto add = [&](Id stack, double tasks) {
    writer_.pending().tasks.push_back(
        {latest_id_, member.row.id, stack, std::llround(TaskRow::kOne * tasks), reading.instants});
  };
  for (const python::DrawnTask& task : reading.tasks) {
    const Id stack = stack_symbolizer_.Symbolize(task.frames, *reading.interpreter);
    if (reading.instants > 0) add(stack, task.tasks);
    if (reading.instants == 0) by_stack[stack] += task.tasks;
  }
  for (const auto& [stack, tasks] : by_stack) add(stack, tasks);
  sources_.SaveAroundNewFrames(member.files, stack_symbolizer_.build_times());
}

void ProfileStream::operator()(AgentData& agent) {
  Member& member = MemberOf(agent.target);
  if (!member.correlator) {
    member.correlator =
        std::make_unique<Correlator>(builder_, sample_times_, agent.names, member.row.id);
    member.correlator->ExpectSkid();
    if (setting_.gpu.by_range) member.correlator->ExpectRanges();
    if (setting_.gpu.has_budget() && setting_.process.command.empty())
      member.correlator->ExpectStages();
    member.correlator->SetStart(setting_.start);
  }
  if (const auto* outside = std::get_if<device::Message>(&agent.data))
    return member.correlator->Add(*outside);
  member.correlator->SetNames(agent.names);
  if (const auto* launch = std::get_if<LaunchSample>(&agent.data)) {
    member.correlator->Add(*launch,
                           stack_symbolizer_.Symbolize(launch->stack, false, member.files).stack);
  } else {
    member.correlator->Add(std::get<protocol::Message>(std::move(agent.data)));
  }
  sources_.SaveAroundNewFrames(member.files, stack_symbolizer_.build_times());
}

void ProfileStream::AddThread(const ThreadIdentity& identity) {
  const auto [entry, is_new] = threads_.try_emplace(identity.serial);
  if (!is_new) return;
  const ProcessRow& process = MemberOf(identity.target).row;
  entry->second.row = {.id = builder_.NewId<ThreadRow>(),
                       .process = process.id,
                       .tid = identity.tid,
                       .main = identity.tid == process.pid};
  parties_.AddThread(identity, entry->second.row.id);
}

void ProfileStream::AddSample(const ThreadSample& sample, Id instant) {
  Member& member = MemberOf(sample.thread.target);
  Thread& thread = threads_.at(sample.thread.serial);
  const bool is_new = !std::exchange(thread.written, true);
  const bool renamed = thread.own_name != sample.thread.name;
  if (renamed) {
    thread.own_name = sample.thread.name;
    // A program that sets its title gives its main thread the start of that as a name.
    thread.row.name = MaskSecrets(thread.own_name);
    if (thread.row.main) Describe(member, thread.row.name);
  }
  bool profiler = thread.row.profiler;
  const bool blocked = sample.state == CoreState::kBlocked;
  if (thread.stack != sample.stack || thread.blocked != blocked) {
    thread.stack = sample.stack;
    thread.blocked = blocked;
    thread.symbolized = stack_symbolizer_.Symbolize(*sample.stack, blocked, member.files);
    sources_.SaveAroundNewFrames(member.files, stack_symbolizer_.build_times());
    profiler |= !thread.row.main && IsProfilerThread(sample.thread.name, *sample.stack);
  }
  if (is_new || profiler != thread.row.profiler || renamed) {
    thread.row.profiler = profiler;
    writer_.pending().threads.push_back(thread.row);
  }
  const bool unnamed = thread.symbolized.state == state::kCpu;
  std::string_view state =
      unnamed && sample.state == CoreState::kRunnable ? state::kRunnable : thread.symbolized.state;
  // A stopped thread no longer waits for what its stack says.
  if (sample.wait.kind == wait_kind::kStopped) state = state::kBlocked;
  // A runtime that spins in a wait makes quick calls, with no code of the user's between them.
  const bool uncertain =
      sample.doubt == Doubt::kDrawnToCall ? unnamed : sample.doubt != Doubt::kNone;
  const Wait wait = state == state::kBlocked ? sample.wait : Wait{};
  const std::optional<Id> party = parties_.Find(sample.thread, wait);
  builder_.AddSample({.thread = thread.row.id,
                      .stack = thread.symbolized.stack,
                      .state = std::string{state},
                      .complete = sample.stack->complete && !thread.symbolized.cut,
                      .cut = sample.stack->cut || thread.symbolized.cut,
                      .skidded = sample.skidded_to.has_value(),
                      .uncertain = uncertain,
                      .blur = uncertain ? 0 : std::llround(100 * sample.blur),
                      .wait = std::string{wait.joins && party ? wait_kind::kChild : wait.kind},
                      .party = party,
                      .in_kernel = sample.in_kernel,
                      .faulting = sample.faulting,
                      .callback = thread.symbolized.state == state::kLoopIdle
                                      ? 0
                                      : static_cast<std::int64_t>(sample.stack->doing.callback)},
                     sample.stays);
  const bool in_cuda_call = state == state::kGpuWait || state == state::kCudaApi;
  met_cuda_call_ |= in_cuda_call;
  launching_ += thread.symbolized.launches ? 1 : 0;
  if (!sample.skidded_to) return;
  sample_times_.AddSkidded({instant, thread.row.id, thread.row.tid, in_cuda_call, member.row.id},
                           MonotonicNs(*sample.skidded_to));
}

void ProfileStream::SetProgress(const SamplingProgress& progress) {
  RunRow& run = writer_.pending().run;
  run.duration_ns = (progress.elapsed - progress.paused).count();
  run.paused_ns = progress.paused.count();
  run.missed = static_cast<std::int64_t>(progress.missed);
}

void ProfileStream::ForgetGoneProcesses() {
  pruned_at_ = latest_;
  // Nothing else refers to a process once its last sample and its last child have gone.
  std::erase_if(members_, [](const auto& entry) {
    const Member& member = entry.second;
    const bool gone = member.target.use_count() == 1;
    if (gone && member.correlator) member.correlator->Finish(member.target->exited);
    return gone;
  });
}

// Programs such as taskset, cgexec and systemd-run change them after their start.
void ProfileStream::RefreshCoreLimits(Member& member) {
  const Process& process = member.target->process;
  const std::pair limits{CountAllowedCores(process), quotas_.Of(process)};
  if (limits == std::pair{member.row.cores, member.row.quota_millicores} || !process.LiveThread())
    return;
  std::tie(member.row.cores, member.row.quota_millicores) = limits;
  writer_.pending().processes.push_back(member.row);
}

void ProfileStream::Commit() {
  ForgetGoneProcesses();
  builder_.FlushOpenRuns();
  quotas_.Forget();
  for (auto& [serial, member] : members_) {
    member.files.RefreshOwner();
    if (member.target->parent) Describe(member, "");
    RefreshCoreLimits(member);
    if (member.correlator) member.correlator->Flush();
  }
  Write();
}

void ProfileStream::Write() {
  standstills_.Flush(latest_);
  if (auto cause = downloads_.TakeFailure())
    builder_.Warn({"debuginfod-given-up", std::move(*cause)});
  writer_.Commit();
  sources_.NoteCommit();
}

void ProfileStream::Finish(const SamplingProgress& progress, bool whole,
                           std::optional<int> exit_status) {
  builder_.FlushOpenRuns();
  for (auto& [serial, member] : members_) {
    if (member.correlator) member.correlator->Finish(member.target->exited);
  }
  SetProgress(progress);
  writer_.pending().run.finished = true;
  writer_.pending().run.whole = whole;
  writer_.pending().run.exit_status = exit_status;
  Write();
}

}  // namespace stackpoll
