#include "gpu/agent/cupti_library.h"

#include <dlfcn.h>

#include <array>

namespace stackpoll::agent {
namespace {

using protocol::Trouble;

template <typename Function>
bool Resolve(void* library, const char* name, Function& function) {
  function = library != nullptr ? reinterpret_cast<Function>(dlsym(library, name)) : nullptr;
  return function != nullptr;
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

Cupti Cupti::Load(const std::vector<std::string>& paths) {
  std::string first_error;
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NODELETE);
    if (library == nullptr) {
      if (first_error.empty()) first_error = dlerror();
      continue;
    }
    Cupti cupti;
#define STACKPOLL_RESOLVE(name) \
  if (!Resolve(library, #name, cupti.name)) throw Failure(Trouble::kNoCupti, path + " lacks " #name);
    STACKPOLL_CUPTI_FUNCTIONS(STACKPOLL_RESOLVE)
#undef STACKPOLL_RESOLVE
    return cupti;
  }
  throw Failure(Trouble::kNoCupti, first_error);
}

void Cupti::Check(CUptiResult result, Trouble trouble, const char* action) const {
  if (result == CUPTI_SUCCESS) return;
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) trouble = Trouble::kSubscriberTaken;
  if (trouble == Trouble::kSamplingFailed &&
      (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
       result == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES)) {
    trouble = Trouble::kCountersDenied;
  }
  throw Failure(trouble, std::string(action) + ": " + Describe(result));
}

std::string Cupti::Describe(CUptiResult result) const {
  const char* name = nullptr;
  cuptiGetResultString(result, &name);
  return name != nullptr ? name : "error " + std::to_string(result);
}

protocol::Device DescribeDevice(std::uint32_t device) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  protocol::Device description{.device = device};
  CUresult (*get_name)(char*, int, CUdevice) = nullptr;
  CUresult (*get_uuid)(CUuuid*, CUdevice) = nullptr;
  std::array<char, 256> name{};
  CUuuid uuid{};
  const auto handle = static_cast<CUdevice>(device);
  if (Resolve(driver, "cuDeviceGetName", get_name) &&
      get_name(name.data(), name.size() - 1, handle) == CUDA_SUCCESS) {
    description.name = name.data();
  }
  if (Resolve(driver, "cuDeviceGetUuid_v2", get_uuid) && get_uuid(&uuid, handle) == CUDA_SUCCESS) {
    description.uuid = FormatUuid(uuid);
  }
  if (driver != nullptr) dlclose(driver);
  return description;
}

}  // namespace stackpoll::agent
