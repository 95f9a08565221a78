#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "base/helper_process.h"
#include "base/wakeup.h"
#include "gpu/session/gpu_config.h"
#include "gpu/session/stages.h"

namespace stackpoll {

// Looks at a job's GPUs from outside, through helper processes that may crash or hang, and forwards
// their data. Thread-safe.
class DeviceMonitor {
 public:
  explicit DeviceMonitor(const GpuSink& sink) : sink_(sink) {}
  ~DeviceMonitor() { Finish(); }

  // The processes that may use a GPU. Nothing runs until there is one.
  void Watch(const std::vector<TargetPtr>& targets);
  void SetDetail(device::Detail detail);
  // Returns true once no meter has the counters or may take them, and false after a second.
  bool GiveUpCounters();

  struct Outlook {
    bool starting = false;  // A helper has yet to give its first data, or to decline.
    bool has_gpu = false;
    bool has_counters = false;
    bool has_worked = false;
    // Whether the counters show the job's own work, and have done so for long enough to tell.
    bool can_tell = false;
    bool has_told = false;
    std::optional<Workload> workload;  // Of the GPU on which the agent would cost most.
    std::optional<double> load;        // The least of the latest, from NVML.
  };
  Outlook outlook() const;

  // Whether the counters prove that a GPU has had no work for a while, all of it after that time.
  bool HasBeenIdle(const std::string& uuid, Time since) const;

  // Waits for the last data, and explains a lack of counters.
  void Finish();

 private:
  struct Helper {
    explicit Helper(std::string_view argument) : process(argument, "look at the GPU") {}
    HelperProcess process;
    device::Link link{process.socket()};
  };
  struct Gpu {
    std::vector<TargetPtr> users;
    bool is_instance = false;
    bool is_shared = false;
    std::optional<double> load;
    std::optional<Helper> meter;
    device::Detail detail = device::Detail::kNone;  // What the meter was last asked for.
    bool may_sample = false;
    std::string refusal;
    std::int64_t counted_ns = 0;
    std::int64_t latest_ns = 0;
    std::int64_t idle_from_ns = 0;
    // Since the first work.
    double working_s = 0;
    double idle_s = 0;
    double launches = 0;

    // They came, and then went to an agent.
    bool HasLentCounters() const { return counted_ns > 0 && refusal == device::kLockTaken; }
  };

  void Run();
  void Instruct();
  void Listen(Time deadline);
  void Take(const device::Card& card);
  void Take(const device::Reading& reading);
  static void Count(const device::Samples& samples, Gpu& gpu);
  void Read(Helper& helper, Gpu* gpu, std::vector<AgentData>& data);

  const GpuSink& sink_;
  Wakeup wakeup_;
  mutable std::mutex mutex_;
  std::map<pid_t, std::weak_ptr<Target>> targets_;
  bool targets_changed_ = false;
  bool searching_ = false;
  bool finishing_ = false;
  device::Detail detail_ = device::Detail::kNone;
  std::optional<Helper> watcher_;
  std::map<std::string, Gpu> gpus_;  // By UUID.
  std::optional<Warning> failure_;
  std::thread thread_;
};

}  // namespace stackpoll
