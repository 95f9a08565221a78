#include "process/job.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files/files.h"
#include "base/text.h"
#include "process/permission.h"

namespace stackpoll {
namespace {

// More than this at once would make the instant late, and are left to the next sweep.
constexpr pid_t kMostNewborns = 128;

// From being given a pid to appearing in /proc.
constexpr Duration kLongestBirth = std::chrono::milliseconds(20);

// A new process is about to call exec, perhaps several times. If an unprivileged tracer has it at
// that moment, a setuid program starts without its privileges.
constexpr Duration kSparedYouth = std::chrono::milliseconds(50);

// The file ends with the pid that was given out last.
pid_t LastPid(const UniqueFd& load_average) {
  const std::string text = Reread(load_average);
  return ParseInteger<pid_t>(Trim(std::string_view{text}.substr(text.rfind(' ') + 1))).value_or(0);
}

}  // namespace

Job::Job(const std::vector<pid_t>& pids, DebugSearch search, bool children)
    : search_(std::move(search)), children_(children) {
  for (const pid_t pid : pids) {
    if (targets_.contains(pid)) continue;
    Process process(pid);
    CheckCanSample(process);
    roots_.push_back(targets_[pid] =
                         std::make_shared<Target>(std::move(process), search_, modules_, nullptr));
    roots_.back()->serial = next_serial_++;
  }
  if (!children_) return;
  load_average_ = OpenToRead("/proc/loadavg");
  last_pid_ = LastPid(load_average_);
  Sweep();
  if (!OwnCapabilities().Has(CAP_SYS_PTRACE)) spared_youth_ = kSparedYouth;
}

std::vector<TargetPtr> Job::Targets(std::uint64_t from) const {
  const std::lock_guard lock(mutex_);
  std::vector<TargetPtr> targets;
  if (from >= next_serial_) return targets;
  for (const auto& [pid, target] : targets_) {
    if (target->serial >= from) targets.push_back(target);
  }
  std::ranges::sort(targets, {}, &Target::serial);
  return targets;
}

TargetPtr Job::Find(pid_t pid) const {
  const std::lock_guard lock(mutex_);
  const auto found = targets_.find(pid);
  return found != targets_.end() ? found->second : nullptr;
}

void Job::LookForNewborns() {
  if (!children_) return;
  const pid_t last = LastPid(load_average_);
  const Time now = Clock::now();
  for (pid_t pid = std::max(std::exchange(last_pid_, last), last - kMostNewborns) + 1; pid <= last;
       ++pid) {
    unborn_[pid] = now;
  }
  std::erase_if(unborn_, [&](const auto& entry) {
    return Consider(entry.first) != Kinship::kAbsent || now - entry.second > kLongestBirth;
  });
}

void Job::SweepIfWorthwhile() {
  if (!children_) return;
  const pid_t last = LastPid(load_average_);
  quiet_turns_ = std::exchange(swept_at_pid_, last) == last && last != 0 ? quiet_turns_ + 1 : 0;
  // A process is not in /proc as soon as it has its pid, and a container may give a stale one.
  if (quiet_turns_ < 2 || quiet_turns_ % 10 == 0) Sweep();
}

void Job::Sweep() {
  if (!children_) return;
  const std::lock_guard lock(sweep_mutex_);
  const std::vector<pid_t> listed = ListProcesses();
  const std::set<pid_t> all(listed.begin(), listed.end());
  std::erase_if(strangers_, [&](pid_t pid) { return !all.contains(pid); });
  std::set<pid_t> open;
  std::ranges::set_difference(all, strangers_, std::inserter(open, open.end()));
  // Pids wrap around, so a child can come before its parent.
  while (std::erase_if(open, [this](pid_t pid) { return Consider(pid) == Kinship::kSettled; }) >
         0) {
  }
  strangers_.merge(open);
  const std::lock_guard refused_lock(mutex_);
  std::erase_if(refused_, [&](pid_t pid) { return !all.contains(pid); });
}

Job::Kinship Job::Consider(pid_t pid) {
  if (Find(pid)) return Kinship::kSettled;
  const ProcStatus status = ReadProcStatus(pid);
  if (!status.exists()) return Kinship::kAbsent;
  const TargetPtr parent = Find(status.parent);
  if (!parent || status.tgid != pid || pid == getpid()) return Kinship::kStranger;
  if (status.state != RunState::kZombie || status.threads > 1) Adopt(pid, parent);
  return Kinship::kSettled;
}

void Job::Adopt(pid_t pid, const TargetPtr& parent) {
  std::optional<Process> process;
  try {
    CheckCanSample(process.emplace(pid));
  } catch (const Error& error) {
    const std::optional<pid_t> tid = process ? process->LiveThread() : std::nullopt;
    if (!tid || !process->HasMemory(*tid)) return;
    const std::lock_guard lock(mutex_);
    if (!targets_.contains(pid)) Refuse(pid, error.Sentence());
    return;
  }
  // This opens files, and the capture thread must never wait for that.
  const auto target = std::make_shared<Target>(std::move(*process), search_, modules_, parent);
  target->may_stop_from = Clock::now() + spared_youth_;
  const std::lock_guard lock(mutex_);
  if (!refused_.contains(pid) && targets_.emplace(pid, target).second)
    target->serial = next_serial_++;
}

void Job::Prune() {
  for (const TargetPtr& target : Targets()) {
    target->exited = !target->process.LiveThread();
    if (!target->exited && !target->lost_access) continue;
    const pid_t pid = target->process.pid();
    const std::lock_guard lock(mutex_);
    targets_.erase(pid);
    if (target->lost_access && target->parent)
      Refuse(pid, fmt::format("process {} changed its privileges; use sudo", pid));
  }
}

void Job::Refuse(pid_t pid, std::string cause) {
  if (refused_.insert(pid).second && skipped_.count++ == 0) skipped_.cause = std::move(cause);
}

Job::Skipped Job::skipped() const {
  const std::lock_guard lock(mutex_);
  return skipped_;
}

}  // namespace stackpoll
