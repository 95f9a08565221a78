// A test double of the driver's management library.
//
// With FAKE_NVML_USERS, it has one GPU, and that lists the pids on it. Each is active, unless a
// minus sign comes before it. Otherwise, each descendant of FAKE_NVML_FAMILY that has the double of
// the driver is alone on a GPU of its own.
//
// A process has 1 GB. The load is FAKE_NVML_LOAD, in every period of 50 ms, and power holds the
// clock back. With FAKE_NVML_GPM it has GPM, and with FAKE_NVML_CRASH it aborts after a second.
//
// With FAKE_NVML_MIG, those GPUs are instances of one card, each with its user's pid as its id.
// Only the instance that it names has GPM.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "tests/fake_cuda/gpu_identity.h"

namespace {

using namespace std::chrono_literals;

const auto kStart = std::chrono::steady_clock::now();

std::string Setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string ReadProc(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream("/proc/" + path).rdbuf();
  return text.str();
}

std::vector<int> Pids(const std::string& list) {
  std::istringstream text(list);
  std::vector<int> pids;
  for (int pid = 0; text >> pid;) pids.push_back(pid);
  return pids;
}

// Empty if it is gone.
std::string ParentOf(const std::string& pid) {
  const std::string stat = ReadProc(pid + "/stat");
  std::string state;
  std::string parent;
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> parent;
  return parent;
}

// Each as its users. A device's handle is one of these.
std::vector<std::vector<int>> FindGpus() {
  if (!Setting("FAKE_NVML_USERS").empty()) return {Pids(Setting("FAKE_NVML_USERS"))};
  std::vector<std::vector<int>> gpus;
  const std::string family = Setting("FAKE_NVML_FAMILY");
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string pid = entry.path().filename();
    std::string ancestor = pid;
    while (!Pids(ancestor).empty() && ancestor != family) ancestor = ParentOf(ancestor);
    if (!family.empty() && ancestor == family &&
        ReadProc(pid + "/maps").find("/libcuda.so") != std::string::npos)
      gpus.push_back(Pids(pid));
  }
  return gpus;
}

using Gpu = const std::vector<int>;
const std::vector<std::vector<int>>& Gpus() {
  static const auto kGpus = FindGpus();
  return kGpus;
}

Gpu kDividedCard;
bool HasMig() { return !Setting("FAKE_NVML_MIG").empty(); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) {
  return *count = HasMig() ? 1 : static_cast<unsigned>(Gpus().size()), 0;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu** device) {
  return *device = HasMig() ? &kDividedCard : &Gpus().at(index), 0;
}
int nvmlDeviceGetMaxMigDeviceCount(Gpu* /*card*/, unsigned* count) {
  return *count = HasMig() ? 7 : 0, 0;
}
// The first place is empty.
int nvmlDeviceGetMigDeviceHandleByIndex(Gpu* /*card*/, unsigned place, Gpu** instance) {
  if (place == 0 || place > Gpus().size()) return 1;
  return *instance = &Gpus()[place - 1], 0;
}
int nvmlDeviceGetGpuInstanceId(Gpu* instance, int* id) { return *id = instance->front(), 0; }
int nvmlDeviceGetHandleByUUID(const char* /*uuid*/, void** /*device*/) { return 0; }
int nvmlDeviceGetMaxClockInfo(void* /*device*/, int /*clock*/, unsigned* mhz) {
  return *mhz = 2000, 0;
}
int nvmlDeviceGetClockInfo(void* /*device*/, int /*clock*/, unsigned* mhz) {
  if (!Setting("FAKE_NVML_CRASH").empty() && std::chrono::steady_clock::now() > kStart + 1s)
    std::abort();
  return *mhz = 1500, 0;
}
int nvmlDeviceGetCurrentClocksEventReasons(void* /*device*/, std::uint64_t* reasons) {
  return *reasons = 4, 0;
}

int nvmlDeviceGetName(void* /*device*/, char* name, unsigned size) {
  return std::snprintf(name, size, "Test Double") > 0 ? 0 : 1;
}

int nvmlDeviceGetUUID(Gpu* device, char* uuid, unsigned size) {
  const std::string pid = std::to_string(std::abs(device->front()));
  std::string text = fake_cuda::UuidText(fake_cuda::UuidBytesOf(pid));
  if (HasMig()) text.replace(0, 3, "MIG");
  return text.copy(uuid, size), 0;
}

struct User {
  int pid;
  std::uint64_t bytes;
  std::uint64_t instance;
};

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu* device, unsigned* count, User* users) {
  *count = 0;
  for (const int pid : *device) users[(*count)++] = {std::abs(pid), 1 << 30};
  return 0;
}

struct Activity {
  int pid;
  std::uint64_t time_us;
  std::array<unsigned, 4> percents;
};

int nvmlDeviceGetProcessUtilization(Gpu* device, Activity* users, unsigned* count) {
  *count = 0;
  for (const int pid : *device) {
    if (pid > 0) users[(*count)++] = {pid, 0, {30}};
  }
  return 0;
}

struct Sample {
  std::int64_t time_us;
  std::uint64_t percent;
};

int nvmlDeviceGetSamples(void* /*device*/, int /*kind*/, std::int64_t seen_us, int* /*type*/,
                         unsigned* count, Sample* samples) {
  constexpr std::int64_t kPeriodUs = 50'000;
  const std::string load = Setting("FAKE_NVML_LOAD");
  if (load.empty()) return 1;
  const std::int64_t now_us = std::chrono::system_clock::now().time_since_epoch() / 1us;
  *count = 0;
  for (std::int64_t period = std::max(seen_us, now_us - 100 * kPeriodUs) / kPeriodUs + 1;
       period * kPeriodUs <= now_us; ++period) {
    samples[(*count)++] = {period * kPeriodUs, std::stoul(load)};
  }
  return 0;
}

int nvmlGpmSampleAlloc(const void** sample) { return *sample = &kStart, 0; }
int nvmlGpmSampleGet() { return Setting("FAKE_NVML_GPM").empty() ? 1 : 0; }
int nvmlGpmMigSampleGet(Gpu* card, int instance) {
  return card == &kDividedCard && std::to_string(instance) == Setting("FAKE_NVML_MIG") ? 0 : 1;
}

struct Metric {
  unsigned id;
  int result;
  double percent;
  std::array<const char*, 3> names;
};
struct Metrics {
  unsigned version;
  unsigned count;
  std::array<void*, 2> samples;
  std::array<Metric, 16> metrics;
};

// The engine has the load, and any other metric its own number as a percentage.
int nvmlGpmMetricsGet(Metrics* request) {
  for (Metric& metric : std::span{request->metrics}.first(request->count))
    metric.percent = metric.id == 1 ? std::stod(Setting("FAKE_NVML_LOAD")) : metric.id;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
