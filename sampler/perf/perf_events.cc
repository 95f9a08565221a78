#include "sampler/perf/perf_events.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/byte_reader.h"
#include "process/permission.h"

namespace stackpoll {
namespace {

std::size_t PageSize() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

// exclude_kernel stays off: with it, time in system calls is left out, and every share is wrong.
perf_event_attr SamplingAttributes(std::uint64_t counter, std::uint64_t period) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = counter;
  attributes.sample_period = period;
  attributes.sample_type =
      PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = kPerfRegisterMask;
  attributes.sample_stack_user = kPerfStackBytes;
  attributes.sample_id_all = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.disabled = 1;
  return attributes;
}

UniqueFd OpenEvent(const perf_event_attr& attributes, pid_t tid) {
  return UniqueFd{static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC))};
}

// A sample has its time second, after the event's id. Any other record ends with the two reversed.
Time TimeOfRecord(std::span<const std::byte> bytes) {
  ByteReader reader(bytes);
  const bool sample = reader.Take<perf_event_header>().type == PERF_RECORD_SAMPLE;
  reader.Skip(sample ? 8 : reader.size() - 16);
  return FromMonotonicNs(reader.Take<std::int64_t>());
}

std::optional<StackCopy> TakeStack(ByteReader& reader, Time time, const MemoryMap& map) {
  if (reader.Take<std::uint64_t>() != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  StackCopy copy{.registers = Registers::FromPerf(reader.Take<PerfRegisters>()),
                 .copied_at = time,
                 .by_kernel = true};
  copy.in_system_call = copy.registers.AreInSystemCall();
  const std::span<const std::byte> room = reader.TakeBytes(reader.Take<std::uint64_t>());
  const std::uint64_t copied = std::min(reader.Take<std::uint64_t>(), room.size());
  if (reader.failed()) return std::nullopt;
  // The kernel copies on into whatever lies above the stack, but stops at any page that is not
  // present, such as an untouched one in a large array.
  const Mapping* stack = map.FindStack(RuntimeAddress{copy.registers.sp()});
  const std::uint64_t there = stack != nullptr ? Raw(stack->end) - copy.registers.sp() : UINT64_MAX;
  const std::span<const std::byte> bytes = room.first(std::min(copied, there));
  copy.top = {.base = RuntimeAddress{copy.registers.sp()},
              .bytes = {bytes.begin(), bytes.end()},
              .at_limit = stack != nullptr ? copied < there : copied == room.size()};
  copy.LeaveStub();
  return copy;
}

}  // namespace

std::optional<PerfEvent> PerfEvent::OpenTimer(pid_t tid, Duration period) {
  const auto ns = static_cast<std::uint64_t>(period.count());
  UniqueFd fd = OpenEvent(SamplingAttributes(PERF_COUNT_SW_CPU_CLOCK, ns), tid);
  return fd ? std::optional{PerfEvent{std::move(fd)}} : std::nullopt;
}

std::optional<PerfEvent> PerfEvent::OpenSwitches(pid_t tid) {
  perf_event_attr attributes = SamplingAttributes(PERF_COUNT_SW_CONTEXT_SWITCHES, 1);
  attributes.mmap = 1;
  attributes.comm = 1;
  attributes.comm_exec = 1;
  attributes.task = 1;
  attributes.context_switch = 1;
  UniqueFd fd = OpenEvent(attributes, tid);
  return fd ? std::optional{PerfEvent{std::move(fd)}} : std::nullopt;
}

std::optional<PerfEvent> PerfEvent::OpenProbe(pid_t tid, Duration period) {
  perf_event_attr attributes =
      SamplingAttributes(PERF_COUNT_SW_CPU_CLOCK, static_cast<std::uint64_t>(period.count()));
  attributes.task = 1;
  attributes.context_switch = 1;
  attributes.wakeup_events = 1;
  UniqueFd fd = OpenEvent(attributes, tid);
  return fd ? std::optional{PerfEvent{std::move(fd)}} : std::nullopt;
}

PerfEvent OpenIdleEvent(const Process& process) {
  constexpr Duration kPeriod = std::chrono::seconds(1);
  // An event on ourselves outlives any thread of the target, whose own rights are tried next.
  // It is a timer, since an event on switches slows every switch on the machine, even when idle.
  std::optional<PerfEvent> own = PerfEvent::OpenTimer(0, kPeriod);
  if (!own || !PerfEvent::OpenSwitches(0)) throw ExplainPerfRefusal(errno);
  const pid_t tid = process.AnyThread();
  if (!PerfEvent::OpenTimer(tid, kPeriod) && errno != ESRCH) throw ExplainPerfRefusal(errno);
  if (!PerfRing::Map(*own, 512 << 10)) {
    throw Error("cannot lock memory for the kernel's samples", "raise `ulimit -l`");
  }
  return std::move(*own);
}

PerfEvent::PerfEvent(UniqueFd fd) : fd_(std::move(fd)) {
  ioctl(fd_.get(), PERF_EVENT_IOC_ID, &id_);
}

bool PerfEvent::WriteToRingOf(const PerfEvent& owner) const {
  return ioctl(fd(), PERF_EVENT_IOC_SET_OUTPUT, owner.fd()) == 0;
}

bool PerfEvent::Enable() const { return ioctl(fd(), PERF_EVENT_IOC_ENABLE, 0) == 0; }

void PerfEvent::SetPeriod(Duration period) const {
  auto ns = static_cast<std::uint64_t>(period.count());
  ioctl(fd(), PERF_EVENT_IOC_PERIOD, &ns);
}

PerfRecord ParsePerfRecord(std::span<const std::byte> bytes, const MemoryMap& map) {
  using Kind = PerfRecord::Kind;
  PerfRecord record{.time = TimeOfRecord(bytes)};
  ByteReader reader(bytes);
  const auto header = reader.Take<perf_event_header>();
  switch (header.type) {
    case PERF_RECORD_SAMPLE:
      record.kind = Kind::kSample;
      record.event = reader.Take<std::uint64_t>();
      reader.Skip(sizeof(std::int64_t));
      record.stack = TakeStack(reader, record.time, map);
      if (record.stack)
        record.stack->in_kernel =
            (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
      break;
    case PERF_RECORD_SWITCH:
      record.kind =
          (header.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0 ? Kind::kSwitchOut : Kind::kSwitchIn;
      record.preempted = (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0;
      break;
    case PERF_RECORD_MMAP:
      record.kind = Kind::kNewCode;
      reader.Skip(2 * sizeof(std::uint32_t));
      record.address = reader.Take<RuntimeAddress>();
      break;
    case PERF_RECORD_COMM:
      if ((header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) record.kind = Kind::kExec;
      break;
    case PERF_RECORD_FORK:
      record.kind = Kind::kNewThread;
      break;
    case PERF_RECORD_EXIT:
      record.kind = Kind::kExit;
      break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_THROTTLE:
      record.kind = Kind::kLost;
      break;
    default:
      break;
  }
  return record;
}

std::optional<PerfRing> PerfRing::Map(const PerfEvent& event, std::size_t bytes) {
  void* page = mmap(nullptr, PageSize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.fd(), 0);
  if (page == MAP_FAILED) return std::nullopt;
  return PerfRing(static_cast<perf_event_mmap_page*>(page), bytes);
}

PerfRing::PerfRing(PerfRing&& other) noexcept
    : page_(std::exchange(other.page_, nullptr)), bytes_(other.bytes_) {}

PerfRing::~PerfRing() {
  if (page_ != nullptr) munmap(page_, PageSize() + bytes_);
}

std::size_t PerfRing::used() const {
  return std::atomic_ref(page_->data_head).load(std::memory_order_acquire) - page_->data_tail;
}

bool PerfRing::full() const { return bytes_ - used() <= UINT16_MAX; }

std::optional<PerfRecord> PerfRing::Pop(Time horizon, const MemoryMap& map) {
  if (empty()) return std::nullopt;
  const std::uint64_t tail = page_->data_tail;
  const auto header = ByteReader(Read(tail, sizeof(perf_event_header))).Take<perf_event_header>();
  const std::span<const std::byte> bytes = Read(tail, header.size);
  if (TimeOfRecord(bytes) > horizon) return std::nullopt;
  PerfRecord record = ParsePerfRecord(bytes, map);
  std::atomic_ref(page_->data_tail).store(tail + header.size, std::memory_order_release);
  return record;
}

std::span<const std::byte> PerfRing::Read(std::uint64_t position, std::size_t size) {
  const std::span data{reinterpret_cast<const std::byte*>(page_) + PageSize(), bytes_};
  const std::span<const std::byte> to_end = data.subspan(position % bytes_);
  if (size <= to_end.size()) return to_end.first(size);
  const std::span<const std::byte> rest = data.first(size - to_end.size());
  wrapped_.assign(to_end.begin(), to_end.end());
  wrapped_.insert(wrapped_.end(), rest.begin(), rest.end());
  return wrapped_;
}

}  // namespace stackpoll
