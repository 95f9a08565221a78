#include "gpu/agent/cuda/counter_claim.h"

#include <algorithm>
#include <array>

#include "gpu/protocol/gpu_lock.h"

namespace stackpoll::agent {
namespace {

using protocol::ErrorCode;

// The descriptors of the locks, each plus one, so that a free place is 0.
constinit std::array<std::atomic<int>, 64> counter_locks{};

void CheckCountersAreFree(const Cupti& cupti, CUcontext context) {
  // CUDA 13.1 added a field, and CUPTI 12.8 to 13.0 refuse the size with that.
  using Request = CUpti_Profiler_GetCounterAvailability_Params;
  Request request{.structSize = CUPTI_PROFILER_STRUCT_SIZE(Request, pCounterAvailabilityImage),
                  .ctx = context};
  const auto ask = [&] {
    cupti.Check(cupti.cuptiProfilerGetCounterAvailability(&request), ErrorCode::kSamplingFailed,
                "cuptiProfilerGetCounterAvailability");
  };
  ask();  // For the size.
  std::vector<std::uint8_t> image(request.counterAvailabilityImageSize);
  request.pCounterAvailabilityImage = image.data();
  ask();
}

}  // namespace

CounterClaim::CounterClaim(const Cupti& cupti, CUcontext context, const std::string& uuid) {
  // The first call takes 0.1 s, in which a meter has the time to stop.
  const auto load_helpers = [&cupti] {
    CUpti_Profiler_Initialize_Params start{CUpti_Profiler_Initialize_Params_STRUCT_SIZE};
    cupti.Check(cupti.cuptiProfilerInitialize(&start), ErrorCode::kSamplingFailed,
                "cuptiProfilerInitialize");
  };
  auto [socket, handed_over] = LockGpu(uuid, load_helpers);
  auto* const place = std::ranges::find(counter_locks, 0, [](auto& fd) { return fd.load(); });
  if (!socket || place == counter_locks.end()) {
    throw Failure(ErrorCode::kSamplingFailed, "another context on this GPU is being sampled");
  }
  *place = socket.Release() + 1;
  lock_.reset(place);
  load_helpers();
  // Asking takes 0.12 s, and at times 0.5 s, for which the target stands still.
  if (!handed_over) CheckCountersAreFree(cupti, context);
}

void CounterClaim::Unlock::operator()(std::atomic<int>* socket) const {
  if (const int fd = socket->exchange(0) - 1; fd >= 0) close(fd);
}

void CounterClaim::DropAllInChild() {
  for (std::atomic<int>& socket : counter_locks) Unlock{}(&socket);
}

}  // namespace stackpoll::agent
