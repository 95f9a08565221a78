#include "gpu/session/device_monitor.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "gpu/inject/installation.h"

namespace stackpoll {
namespace {

using namespace std::chrono_literals;
using device::Detail;

// Long enough for a few steps of most jobs.
constexpr double kSecondsToTell = 0.4;
constexpr Duration kIdleProof = 40ms;
constexpr Duration kHelpersEndLimit = 1s;

// We run no library that another user, or a container, has chosen.
std::vector<std::string> CuptiForMeter(const Target& target) {
  struct stat ours {};
  struct stat theirs {};
  const bool trusted = fstat(target.process.directory(), &theirs) == 0 &&
                       theirs.st_uid == geteuid() && stat("/proc/self/ns/mnt", &ours) == 0 &&
                       fstatat(target.process.directory(), "ns/mnt", &theirs, 0) == 0 &&
                       ours.st_ino == theirs.st_ino;
  return trusted ? CuptiCandidates(*target.space.current()) : CuptiCandidates({});
}

}  // namespace

void DeviceMonitor::Watch(const std::vector<TargetPtr>& targets) {
  std::map<pid_t, std::weak_ptr<Target>> by_pid;
  for (const TargetPtr& target : targets) by_pid[target->process.pid()] = target;
  const std::lock_guard lock(mutex_);
  const auto pid = [](const auto& entry) { return entry.first; };
  if (finishing_ || std::ranges::equal(by_pid, targets_, {}, pid, pid)) return;
  targets_ = std::move(by_pid);
  targets_changed_ = true;
  wakeup_.Signal();
  if (thread_.joinable()) return;
  thread_ = std::thread([this] { Run(); });
  searching_ = true;
}

void DeviceMonitor::SetDetail(Detail detail) {
  const std::lock_guard lock(mutex_);
  detail_ = detail;
  wakeup_.Signal();
}

bool DeviceMonitor::GiveUpCounters() {
  SetDetail(Detail::kNone);
  const auto samples = [this] {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(gpus_,
                               [](auto& gpu) { return gpu.second.meter && gpu.second.may_sample; });
  };
  for (const Time limit = Clock::now() + kHelpersEndLimit; samples() && Clock::now() < limit;)
    std::this_thread::sleep_for(2ms);
  return !samples();
}

void DeviceMonitor::Run() {
  std::optional<Time> limit;
  try {
    while (!limit || Clock::now() < *limit) {
      std::unique_lock lock(mutex_);
      if (finishing_ && !limit) limit = Clock::now() + kHelpersEndLimit;
      Instruct();
      // The watcher has nothing to give back.
      const auto runs = [](const auto& gpu) { return gpu.second.meter.has_value(); };
      if (finishing_ && std::ranges::none_of(gpus_, runs)) break;
      lock.unlock();
      Listen(limit.value_or(Clock::now() + 1s));
    }
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    failure_ = {"gpu-counters-unavailable", error.Sentence()};
  }
  const std::lock_guard lock(mutex_);
  searching_ = false;
  watcher_.reset();
  for (auto& [uuid, gpu] : gpus_) gpu.meter.reset();
}

void DeviceMonitor::Instruct() {
  if (std::exchange(targets_changed_, false)) {
    if (!watcher_ && searching_) watcher_.emplace(device::kWatcherArgument);
    device::Watch watch;
    for (const auto& [pid, target] : targets_) watch.pids.push_back({pid});
    if (watcher_) watcher_->link.Send(watch, false);
  }
  for (auto& [uuid, gpu] : gpus_) {
    std::erase_if(gpu.users, [](const TargetPtr& user) { return user->exited.load(); });
    if (finishing_ && gpu.meter) shutdown(gpu.meter->link.socket(), SHUT_WR);
    const Detail detail = gpu.users.empty() ? Detail::kNone : detail_;
    if (finishing_ || std::exchange(gpu.detail, detail) == detail) continue;
    if (gpu.is_instance) gpu.refusal = "MIG divides the GPU; NVML's figures are of the instance";
    if (!gpu.meter && gpu.refusal.empty()) gpu.meter.emplace(device::kMeterArgument);
    if (!gpu.meter) continue;
    const auto paths =
        gpu.users.empty() ? std::vector<std::string>{} : CuptiForMeter(*gpu.users[0]);
    gpu.may_sample |= detail != Detail::kNone;
    gpu.meter->link.Send(device::Measure{uuid, paths, detail}, false);
  }
}

void DeviceMonitor::Listen(Time deadline) {
  std::vector<pollfd> events = {{wakeup_.fd(), POLLIN, 0}};
  if (watcher_) events.push_back({watcher_->link.socket(), POLLIN, 0});
  for (const auto& [uuid, gpu] : gpus_) {
    if (gpu.meter) events.push_back({gpu.meter->link.socket(), POLLIN, 0});
  }
  const timespec timeout = TimeoutUntil(deadline);
  ppoll(events.data(), events.size(), &timeout, nullptr);
  wakeup_.Clear();
  std::vector<AgentData> data;
  std::unique_lock lock(mutex_);
  if (watcher_) Read(*watcher_, nullptr, data);
  if (watcher_ && !watcher_->link.open()) {
    watcher_.reset();
    searching_ = false;
    if (!gpus_.empty()) {
      failure_ = {"gpu-counters-unavailable",
                  "the process that asks NVML has died, so clocks, memory and other users of the "
                  "GPU are known only up to then; check the driver with nvidia-smi"};
    }
  }
  for (auto& [uuid, gpu] : gpus_) {
    if (gpu.meter) Read(*gpu.meter, &gpu, data);
    if (!gpu.meter || gpu.meter->link.open()) continue;
    gpu.meter.reset();
    if (gpu.refusal.empty() && !finishing_)
      gpu.refusal = "the process that reads them has died; set STACKPOLL_CUPTI to another CUPTI";
  }
  lock.unlock();
  for (AgentData& one : data) sink_.data(std::move(one));
}

void DeviceMonitor::Read(Helper& helper, Gpu* gpu, std::vector<AgentData>& data) {
  while (std::optional<device::Message> message = helper.link.Receive()) {
    const auto forward = [&](pid_t pid) {
      const auto known = targets_.find(pid);
      if (TargetPtr target = known != targets_.end() ? known->second.lock() : nullptr)
        data.push_back({std::move(target), nullptr, *message});
    };
    if (const auto* card = std::get_if<device::Card>(&*message)) {
      Take(*card);
      forward(card->pid);
    } else if (const auto* reading = std::get_if<device::Reading>(&*message)) {
      Take(*reading);
      forward(reading->pid);
    } else if (const auto* samples = std::get_if<device::Samples>(&*message); samples && gpu) {
      gpu->may_sample = samples->detail != Detail::kNone;
      Count(*samples, *gpu);
      for (const TargetPtr& user : gpu->users) data.push_back({user, nullptr, *message});
    } else if (const auto* declined = std::get_if<device::Declined>(&*message); declined && gpu) {
      gpu->refusal = declined->cause;
    } else {
      searching_ = false;
    }
  }
}

void DeviceMonitor::Take(const device::Card& card) {
  const auto known = targets_.find(card.pid);
  const TargetPtr target = known != targets_.end() ? known->second.lock() : nullptr;
  if (!target) return;
  Gpu& gpu = gpus_[card.uuid];
  gpu.users.push_back(target);
  gpu.is_instance = card.is_instance;
  gpu.is_shared |= card.is_shared;
}

void DeviceMonitor::Take(const device::Reading& reading) {
  const auto gpu = gpus_.find(reading.uuid);
  if (gpu == gpus_.end()) return;
  gpu->second.is_shared = FromMillionths(reading.row.others) > kSharedFrom;
  if (reading.row.busy != kUnmeasured) gpu->second.load = FromMillionths(reading.row.busy);
}

void DeviceMonitor::Count(const device::Samples& samples, Gpu& gpu) {
  constexpr std::int64_t kJitterNs = 50'000;
  for (const device::Sample& sample : samples.samples) {
    gpu.refusal.clear();
    gpu.counted_ns += sample.end_ns - sample.begin_ns;
    if (sample.begin_ns > gpu.latest_ns + kJitterNs) gpu.idle_from_ns = sample.begin_ns;
    gpu.latest_ns = sample.end_ns;
    const bool works = sample.Occupied() > 0 || sample.launches > 0;
    if (works) gpu.idle_from_ns = sample.end_ns;
    if (!works && gpu.working_s == 0) continue;
    const double seconds = Seconds(Duration{sample.end_ns - sample.begin_ns});
    gpu.working_s += seconds;
    gpu.idle_s += seconds * (1 - sample.Occupied());
    gpu.launches += static_cast<double>(sample.launches);
  }
}

DeviceMonitor::Outlook DeviceMonitor::outlook() const {
  const std::lock_guard lock(mutex_);
  Outlook outlook{.starting = searching_,
                  .has_gpu = !gpus_.empty(),
                  .can_tell = !gpus_.empty(),
                  .has_told = true};
  for (const auto& [uuid, gpu] : gpus_) {
    const bool counts = gpu.refusal.empty() && detail_ != Detail::kNone && !failure_;
    outlook.starting |= counts && gpu.counted_ns == 0;
    outlook.has_counters |=
        gpu.counted_ns > 0 && (gpu.refusal.empty() || gpu.HasLentCounters()) && !gpu.is_shared;
    outlook.has_worked |= gpu.working_s > 0;
    outlook.can_tell &= counts && !gpu.is_shared;
    const double seconds = gpu.working_s > 0 ? gpu.working_s : Seconds(Duration{gpu.counted_ns});
    outlook.has_told &= seconds >= kSecondsToTell;
    if (gpu.load) outlook.load = std::min(outlook.load.value_or(1), *gpu.load);
    if (gpu.working_s < kSecondsToTell) continue;
    const Workload workload{gpu.launches / gpu.working_s, gpu.idle_s / gpu.working_s};
    if (!outlook.workload || SlowdownOf(workload) > SlowdownOf(*outlook.workload))
      outlook.workload = workload;
  }
  return outlook;
}

bool DeviceMonitor::HasBeenIdle(const std::string& uuid, Time since) const {
  const std::lock_guard lock(mutex_);
  const auto gpu = gpus_.find(uuid);
  if (gpu == gpus_.end()) return false;
  const std::int64_t from_ns = std::max(gpu->second.idle_from_ns, MonotonicNs(since));
  return gpu->second.latest_ns - from_ns >= kIdleProof.count();
}

void DeviceMonitor::Finish() {
  std::unique_lock lock(mutex_);
  if (std::exchange(finishing_, true) || !thread_.joinable()) return;
  lock.unlock();
  wakeup_.Signal();
  thread_.join();
  if (failure_) sink_.warning(*failure_);
  for (const auto& [uuid, gpu] : gpus_) {
    if (gpu.refusal.empty() || gpu.HasLentCounters()) continue;
    sink_.warning({"gpu-counters-unavailable", "no GPU counters: " + gpu.refusal});
  }
}

}  // namespace stackpoll
