#include "gpu/agent/driver.h"

#include <dlfcn.h>

#include <array>

namespace stackpoll::agent {
namespace {

// A function that the driver may lack.
template <typename... Parameters>
class Function {
 public:
  Function(void* library, const char* name)
      : function_(library != nullptr ? reinterpret_cast<Pointer>(dlsym(library, name)) : nullptr) {}

  explicit operator bool() const { return function_ != nullptr; }
  CUresult operator()(Parameters... arguments) const {
    return function_ != nullptr ? function_(arguments...) : CUDA_ERROR_NOT_FOUND;
  }

 private:
  using Pointer = CUresult (*)(Parameters...);
  Pointer function_;
};

struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  Function<char*, int, CUdevice> device_name{library, "cuDeviceGetName"};
  Function<CUuuid*, CUdevice> device_uuid{library, "cuDeviceGetUuid_v2"};
  Function<int*, CUdevice_attribute, CUdevice> attribute{library, "cuDeviceGetAttribute"};
  Function<CUstream, CUstreamCaptureStatus*, cuuint64_t*> capture_info{library,
                                                                       "cuStreamGetCaptureInfo"};
  Function<int*> device_count{library, "cuDeviceGetCount"};
  Function<CUdevice, unsigned*, int*> primary_state{library, "cuDevicePrimaryCtxGetState"};
  Function<CUcontext*, CUdevice> retain_primary{library, "cuDevicePrimaryCtxRetain"};
  Function<CUdevice> release_primary{library, "cuDevicePrimaryCtxRelease_v2"};
  Function<CUcontext> push_context{library, "cuCtxPushCurrent_v2"};
  Function<CUcontext*> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<std::size_t*, std::size_t*> memory_info{library, "cuMemGetInfo_v2"};
  Function<CUevent*, unsigned> create_event{library, "cuEventCreate"};
  Function<CUcontext, CUevent> record_event{library, "cuCtxRecordEvent"};
  Function<CUevent> query_event{library, "cuEventQuery"};
  Function<CUevent> destroy_event{library, "cuEventDestroy_v2"};
};

const Driver& TheDriver() {
  static const Driver driver;
  return driver;
}

bool HasPrimaryContext(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return TheDriver().primary_state(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

std::string FormatUuid(const CUuuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text.append(1, kDigits[byte >> 4U]).append(1, kDigits[byte & 0xfU]);
  }
  return text;
}

}  // namespace

void LoadDriver() { TheDriver(); }

protocol::Device DescribeDevice(std::uint32_t device) {
  protocol::Device description{.device = device};
  std::array<char, 256> name{};
  CUuuid uuid{};
  const auto handle = static_cast<CUdevice>(device);
  if (TheDriver().device_name(name.data(), name.size() - 1, handle) == CUDA_SUCCESS) {
    description.name = name.data();
  }
  if (TheDriver().device_uuid(&uuid, handle) == CUDA_SUCCESS) description.uuid = FormatUuid(uuid);
  const auto attribute = [handle](CUdevice_attribute which) {
    int value = 0;
    TheDriver().attribute(&value, which, handle);
    return static_cast<std::uint32_t>(value);
  };
  description.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  description.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return description;
}

std::optional<protocol::Cold> DescribeUse() {
  int count = 0;
  if (TheDriver().device_count(&count) != CUDA_SUCCESS) return std::nullopt;
  std::vector<std::string> all;
  std::vector<std::string> with_primary;
  for (CUdevice device = 0; device < count; ++device) {
    all.push_back(DescribeDevice(static_cast<std::uint32_t>(device)).uuid);
    if (HasPrimaryContext(device)) with_primary.push_back(all.back());
  }
  if (with_primary.empty()) return protocol::Cold{all, false};
  return protocol::Cold{with_primary, WorkMarker::IsPossible()};
}

std::size_t CountPrimaryContexts() {
  int devices = 0;
  TheDriver().device_count(&devices);
  std::size_t count = 0;
  for (CUdevice device = 0; device < devices; ++device)
    count += HasPrimaryContext(device) ? 1U : 0U;
  return count;
}

std::optional<std::uint64_t> ActiveCapture(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  if (TheDriver().capture_info(stream, &status, &id) != CUDA_SUCCESS) return std::nullopt;
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? std::optional<std::uint64_t>{id}
                                                   : std::nullopt;
}

std::optional<std::size_t> FreeMemory(CUcontext context) {
  if (TheDriver().push_context(context) != CUDA_SUCCESS) return std::nullopt;
  std::size_t free = 0;
  std::size_t total = 0;
  const bool known = TheDriver().memory_info(&free, &total) == CUDA_SUCCESS;
  TheDriver().pop_context(&context);
  return known ? std::optional{free} : std::nullopt;
}

WorkMarker::WorkMarker(CUcontext context) {
  const Driver& driver = TheDriver();
  if (driver.push_context(context) != CUDA_SUCCESS) return;
  if (driver.create_event(&event_, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) {
    driver.record_event(context, event_);
  } else {
    event_ = nullptr;
  }
  driver.pop_context(&context);
}

WorkMarker::~WorkMarker() {
  if (event_ != nullptr) TheDriver().destroy_event(event_);
}

bool WorkMarker::IsPossible() { return static_cast<bool>(TheDriver().record_event); }

bool WorkMarker::Reached() const {
  return event_ == nullptr || TheDriver().query_event(event_) != CUDA_ERROR_NOT_READY;
}

WorkInFlight::WorkInFlight() {
  int count = 0;
  TheDriver().device_count(&count);
  for (CUdevice device = 0; device < count; ++device) {
    CUcontext context = nullptr;
    if (HasPrimaryContext(device) && TheDriver().retain_primary(&context, device) == CUDA_SUCCESS) {
      markers_.try_emplace(device, context);
    }
  }
}

bool WorkInFlight::DropFinished(bool all) {
  for (auto entry = markers_.begin(); entry != markers_.end();) {
    const CUdevice device = entry->first;
    if (!HasPrimaryContext(device)) entry->second.Abandon();
    if (!all && !entry->second.Reached()) {
      ++entry;
      continue;
    }
    entry = markers_.erase(entry);
    TheDriver().release_primary(device);
  }
  return markers_.empty();
}

}  // namespace stackpoll::agent
