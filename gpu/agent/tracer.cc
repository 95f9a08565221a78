#include "gpu/agent/tracer.h"

#include <array>
#include <map>
#include <memory>

#include "base/clock.h"

namespace stackpoll::agent {
namespace {

using protocol::Trouble;

constexpr std::array kKinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                               CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
constexpr std::size_t kBufferBytes = 256 << 10;
// They take 40 MB of the GPU's memory. CUPTI's own limit is a gigabyte, and cannot be lowered for a
// context that exists.
constexpr std::uint64_t kMostHeldRecords = 1'000'000;

Tracer* the_tracer = nullptr;

// A tool in the target may have used the activity API before us, and CUPTI hands us its buffers
// too.
class OwnBuffers {
 public:
  // Null if memory is short.
  std::uint8_t* New(std::uint64_t records_before) {
    const std::lock_guard lock(mutex_);
    try {
      auto buffer = std::make_unique_for_overwrite<Buffer>();
      buffer->asked_for = Clock::now();
      buffer->records_before = records_before;
      std::uint8_t* bytes = buffer->bytes.data();
      buffers_.emplace(bytes, std::move(buffer));
      return bytes;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
  }

  void Free(std::uint8_t* bytes) {
    const std::lock_guard lock(mutex_);
    buffers_.erase(bytes);
  }

  // No work that it has a record of was launched before this.
  Time AskedFor(std::uint8_t* bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = buffers_.find(bytes);
    return found != buffers_.end() ? found->second->asked_for : Clock::now();
  }

  // How many records had been read when the oldest was asked for. Nothing if there is none.
  std::optional<std::uint64_t> RecordsBeforeOldest() {
    const std::lock_guard lock(mutex_);
    if (buffers_.empty()) return std::nullopt;
    std::uint64_t least = UINT64_MAX;
    for (const auto& [bytes, buffer] : buffers_) least = std::min(least, buffer->records_before);
    return least;
  }

  // When that was, or `otherwise` if that is earlier.
  Time OldestAskedFor(Time otherwise) {
    const std::lock_guard lock(mutex_);
    for (const auto& [bytes, buffer] : buffers_) otherwise = std::min(otherwise, buffer->asked_for);
    return otherwise;
  }

  // Never destroyed, since CUPTI may call while the process exits.
  static OwnBuffers& Get() {
    static auto* const buffers = new OwnBuffers;
    return *buffers;
  }

 private:
  struct Buffer {
    std::array<std::uint8_t, kBufferBytes> bytes;
    Time asked_for;
    std::uint64_t records_before;
  };
  std::mutex mutex_;
  std::map<std::uint8_t*, std::unique_ptr<Buffer>> buffers_;
};

// CUPTI's default clock. Registering it undoes the choice of an earlier profiler in this process,
// and leaves a later one with what it would expect.
std::uint64_t RealTimeNs() {
  return static_cast<std::uint64_t>(
      Duration{std::chrono::system_clock::now().time_since_epoch()}.count());
}

// What to add to a time on that clock to get a monotonic one.
std::int64_t MonotonicLessRealTimeNs() {
  // Being preempted between the readings would shift a whole buffer, so the tightest try counts.
  std::int64_t offset = 0;
  Duration tightest = Duration::max();
  for (int i = 0; i < 3; ++i) {
    const Time before = Clock::now();
    const auto real = static_cast<std::int64_t>(RealTimeNs());
    const Duration spread = Clock::now() - before;
    if (spread < tightest) offset = MonotonicNs(before + spread / 2) - real;
    tightest = std::min(tightest, spread);
  }
  return offset;
}

const char* CopyName(std::uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
      return "copy host to device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
      return "copy device to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
      return "copy host to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
      return "copy between devices";
    default:
      return "copy device to device";
  }
}

protocol::Memory HostMemory(const CUpti_ActivityMemcpy5& copy) {
  const auto has = [&](std::uint8_t kind) { return copy.srcKind == kind || copy.dstKind == kind; };
  if (has(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)) return protocol::Memory::kPageable;
  return has(CUPTI_ACTIVITY_MEMORY_KIND_PINNED) ? protocol::Memory::kPinned
                                                : protocol::Memory::kOther;
}

// A span on CUPTI's clock, and its name.
struct Work {
  protocol::Span span;
  const char* name;
  std::uint32_t stream;
};

// Later versions of these records only add fields after those that are read here.
std::optional<Work> WorkOf(const CUpti_Activity* record) {
  const auto work = [](const auto* r, const char* name) {
    return Work{{.begin_ns = static_cast<std::int64_t>(r->start),
                 .end_ns = static_cast<std::int64_t>(r->end),
                 .device = r->deviceId,
                 .call = r->correlationId,
                 .in_graph = r->graphId != 0},
                name != nullptr ? name : "",
                r->streamId};
  };
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
      const auto* kernel = reinterpret_cast<const CUpti_ActivityKernel9*>(record);
      Work result = work(kernel, kernel->name);
      result.span.is_kernel = true;
      result.span.blocks = static_cast<std::uint32_t>(std::min<std::int64_t>(
          std::int64_t{kernel->gridX} * kernel->gridY * kernel->gridZ, UINT32_MAX));
      return result;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY: {
      const auto* copy = reinterpret_cast<const CUpti_ActivityMemcpy5*>(record);
      Work result = work(copy, CopyName(copy->copyKind));
      result.span.memory = HostMemory(*copy);
      return result;
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto* copy = reinterpret_cast<const CUpti_ActivityMemcpyPtoP4*>(record);
      return work(copy, CopyName(copy->copyKind));
    }
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return work(reinterpret_cast<const CUpti_ActivityMemset4*>(record), "memset");
    default:
      return std::nullopt;
  }
}

}  // namespace

Tracer::Tracer(const Cupti& cupti, Mailbox& mailbox, LaunchPicker& picker)
    : cupti_(cupti), mailbox_(mailbox), picker_(picker) {
  the_tracer = this;
}

void Tracer::Start(bool idle) {
  const auto request = [](std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
    *buffer = OwnBuffers::Get().New(the_tracer->records_);
    *size = *buffer != nullptr ? kBufferBytes : 0;
    *max_records = 0;
  };
  const auto complete = [](CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t,
                           std::size_t valid) {
    try {
      the_tracer->ReadBuffer(buffer, valid);
    } catch (const std::bad_alloc&) {
      the_tracer->lost_records_ = true;
    }
    OwnBuffers::Get().Free(buffer);
  };
  started_ = enabled_ = true;
  lost_records_ = false;
  untimed_from_ns_ = kNever;
  const std::int64_t now_ns = MonotonicNs(Clock::now());
  unseen_from_ns_ = idle ? kNever : now_ns;
  mailbox_.Post(protocol::Settled{now_ns});
  records_ = 0;
  if (cut_off_at_) cut_off_at_ = 0;
  cupti_.Check(cupti_.cuptiActivityRegisterTimestampCallback(RealTimeNs), Trouble::kTracingFailed,
               "cuptiActivityRegisterTimestampCallback");
  cupti_.Check(cupti_.cuptiActivityRegisterCallbacks(request, complete), Trouble::kTracingFailed,
               "cuptiActivityRegisterCallbacks");
  for (const CUpti_ActivityKind kind : kKinds) {
    cupti_.Check(cupti_.cuptiActivityEnable(kind), Trouble::kTracingFailed, "cuptiActivityEnable");
  }
}

// The records are of no use to us. A refusal costs only those PCs, which the report owns up to.
void Tracer::TraceFunctions() {
  traces_functions_ = cupti_.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_FUNCTION) == CUPTI_SUCCESS;
}

void Tracer::IgnoreFunctions() {
  if (traces_functions_.exchange(false)) cupti_.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_FUNCTION);
}

void Tracer::Disable() {
  if (!std::exchange(enabled_, false)) return;
  for (const CUpti_ActivityKind kind : kKinds) cupti_.cuptiActivityDisable(kind);
  IgnoreFunctions();
}

void Tracer::Stop() {
  Disable();
  CollectAll();
  started_ = false;
}

bool Tracer::has_open_records() const {
  return started_ && OwnBuffers::Get().RecordsBeforeOldest();
}

bool Tracer::HoldsTooMuchMemory() const {
  const std::optional<std::uint64_t> held_from =
      cut_off_at_ ? cut_off_at_ : OwnBuffers::Get().RecordsBeforeOldest();
  return enabled_ && held_from && records_ > *held_from + kMostHeldRecords;
}

void Tracer::Collect() {
  const Time began = Clock::now();
  Flush(0);
  if (!enabled_) return;
  const std::int64_t open_from_ns = MonotonicNs(OwnBuffers::Get().OldestAskedFor(began));
  mailbox_.Post(
      protocol::Settled{std::min({open_from_ns, unseen_from_ns_, untimed_from_ns_.load()})});
}

std::optional<std::int64_t> Tracer::CollectAll() {
  const std::optional<std::uint64_t> oldest = OwnBuffers::Get().RecordsBeforeOldest();
  forcing_ = true;
  Flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  forcing_ = false;
  const std::int64_t from_ns = std::min(untimed_from_ns_.load(), unseen_from_ns_);
  if (!started_ || from_ns == kNever) return std::nullopt;
  if (!cut_off_at_ && untimed_from_ns_ != kNever) cut_off_at_ = oldest.value_or(records_);
  return from_ns;
}

void Tracer::NoteUntimed(std::int64_t from_ns) {
  std::int64_t earliest = untimed_from_ns_;
  while (from_ns < earliest && !untimed_from_ns_.compare_exchange_weak(earliest, from_ns)) {
  }
  // CUPTI calls the record complete, so it had no room on the GPU for the times.
  if (!forcing_) lost_records_ = true;
}

void Tracer::Flush(std::uint32_t flags) {
  if (!started_) return;
  cupti_.cuptiActivityFlushAll(flags);
  std::size_t dropped = 0;
  cupti_.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  if (lost_records_.exchange(false) || dropped > 0) {
    mailbox_.Post(protocol::Problem{Trouble::kRecordsDropped, ""});
  }
}

void Tracer::ReadBuffer(std::uint8_t* buffer, std::size_t size) {
  const std::int64_t offset = MonotonicLessRealTimeNs();
  const std::int64_t asked_for_ns = MonotonicNs(OwnBuffers::Get().AskedFor(buffer));
  std::map<std::uint32_t, std::int64_t> stream_ends_ns;
  protocol::Timeline timeline;
  CUpti_Activity* record = nullptr;
  while (cupti_.cuptiActivityGetNextRecord(buffer, size, &record) == CUPTI_SUCCESS) {
    const std::optional<Work> work = WorkOf(record);
    if (!work) continue;
    ++records_;
    protocol::Span span = work->span;
    if (span.begin_ns == 0 || span.end_ns == 0) {
      NoteUntimed(std::max(asked_for_ns, span.in_graph ? 0 : stream_ends_ns[work->stream]));
      continue;
    }
    if (span.end_ns < span.begin_ns) continue;
    span.begin_ns += offset;
    span.end_ns += offset;
    if (!span.in_graph) stream_ends_ns[work->stream] = span.end_ns;
    span.name = mailbox_.Intern(work->name);
    timeline.spans.push_back(span);
  }
  if (timeline.spans.empty()) return;
  picker_.Learn(timeline.spans);
  mailbox_.Post(std::move(timeline));
}

}  // namespace stackpoll::agent
