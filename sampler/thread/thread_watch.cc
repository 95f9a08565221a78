#include "sampler/thread/thread_watch.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

constexpr Duration kTimeToStop = std::chrono::microseconds(15);

UniqueFd OpenThreadFile(const Process& process, pid_t tid, const char* name) {
  UniqueFd file = OpenToRead(fmt::format("task/{}/{}", tid, name), process.directory());
  if (!file && (errno == EMFILE || errno == ENFILE)) {
    throw Error("too many open files to follow the target's threads",
                "raise `ulimit -Hn`; each thread takes two, and a busy one four");
  }
  return file;
}

template <typename T>
void RememberRecent(std::deque<T>& recent, const T& value) {
  constexpr std::size_t kMostRemembered = 16;
  if (std::ranges::find(recent, value) != recent.end()) return;
  recent.push_front(value);
  if (recent.size() > kMostRemembered) recent.pop_back();
}

}  // namespace

ThreadWatch::ThreadWatch(const TargetPtr& target, pid_t tid, std::uint64_t serial)
    : process_(target->process),
      identity_{.serial = serial, .tid = tid, .target = target},
      syscall_(OpenThreadFile(process_, tid, "syscall")),
      refused_(!syscall_ && (errno == EACCES || errno == EPERM)),
      schedstat_(OpenThreadFile(process_, tid, "schedstat")) {}

ThreadWatch::Activity ThreadWatch::Poll(Copy wanted) {
  const std::uint64_t runs = counts_.runs;
  const Activity activity = PollOnce(wanted);
  const bool running = activity != Activity::kBlocked;
  unchanged_ = std::exchange(was_running_, running) == running && runs == counts_.runs && runs > 0;
  return activity;
}

ThreadWatch::Activity ThreadWatch::PollOnce(Copy wanted) {
  const std::shared_ptr<const MemoryMap> current = target().space.current();
  const MemoryMap& map = *current;
  // A copy from before the interpreter was found lacks its frames.
  if (std::exchange(knew_python_, !!map.python.interpreter) != !!map.python.interpreter)
    still_at_.reset();
  std::optional<std::uint64_t> run_count = UpdateCounts();
  const SchedulerCounts at_first = counts_;
  falling_asleep_ = false;
  if (run_count && run_count == still_at_) return activity_;
  still_at_.reset();
  has_earlier_stack_ = false;
  ran_since_name_read_ = true;

  // A thread that wakes while its stack is being copied spoils the copy.
  constexpr int kAttempts = 5;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    runs_at_poll_ = run_count.value_or(0);
    errno = 0;
    const std::string text = Reread(syscall_);
    if (refused_ || errno == EPERM || errno == EACCES) return Activity::kUnreadable;
    const std::optional<SyscallState> state = ParseSyscall(text);
    if (!state) return Activity::kGone;
    if (state->running) {
      // Asleep, io_uring's threads look like ones that have exited.
      if (!io_worker_) io_worker_ = process_.IsIoWorker(identity_.tid);
      return *io_worker_ ? Activity::kGone : Activity::kRunning;
    }

    const Time seen_at = Clock::now();
    StackCopy copy = CopyBlockedStack(identity_.tid, *state, map, hints_);
    // For a moment after its last switch, a dead thread still shows registers. Since it never runs
    // again, it would count as blocked until it is reaped.
    if (copy.top.bytes.empty() && !process_.HasMemory(identity_.tid)) return Activity::kGone;
    const std::optional<std::uint64_t> before = std::exchange(run_count, UpdateCounts());
    if (before ? before == run_count : text == Reread(syscall_)) {
      still_at_ = run_count;
      falling_asleep_ = counts_.runs == at_first.runs && counts_.cpu_time > at_first.cpu_time;
      Keep(std::move(copy), *state, map);
      return activity_ = Activity::kBlocked;
    }
    // A stop lands some microseconds after its poll. If a sleep were not judged as late, it would
    // get the start of the work that follows it.
    if (attempt == 0 && Clock::now() - seen_at < kTimeToStop) continue;
    // A still later poll would miss the shortest sleeps most.
    auto earlier = wanted == Copy::kNew ? nullptr : waits_.StandInFor(copy, map);
    if (!earlier) continue;
    stack_ = std::move(earlier);
    has_earlier_stack_ = true;
    call_ = *state;
    timeouts_.Note(call_, stack_, counts_);
    return Activity::kBlocked;
  }
  // Stopping a thread that blocks this often could harm it, so it goes without a stack.
  stack_.reset();
  return Activity::kBlocked;
}

void ThreadWatch::Keep(StackCopy copy, const SyscallState& call, const MemoryMap& map) {
  for (const KnownFrame& known : known_frames_) {
    if (KnownFrame::Of(copy, known.frame_pointer) != known) continue;
    copy.registers.values[Registers::kFramePointer] = known.frame_pointer;
    break;
  }
  stack_ = std::make_shared<StackCopy>(std::move(copy));
  call_ = call;
  waits_.Add(stack_, map);
  LearnPythonCalls();
  if (still_at_) timeouts_.Note(call, stack_, counts_);
}

void ThreadWatch::LearnPythonCalls() const {
  if (!stack_->python) return;
  if (const auto interpreter = target().space.current()->python.interpreter)
    interpreter->LearnCalls(identity_.tid);
}

void ThreadWatch::NoteStop(std::shared_ptr<const StackCopy> stack, bool blocked) {
  if (const auto frame_pointer = stack->registers.values[Registers::kFramePointer];
      frame_pointer && stack->registers.pc() == hints_->frame_pointer_at) {
    RememberRecent(known_frames_, KnownFrame::Of(*stack, *frame_pointer));
  }
  timeouts_.Forget();
  ++stops_;
  still_at_ = UpdateCounts();
  stack_ = std::move(stack);
  activity_ = blocked ? Activity::kBlocked : Activity::kReleased;
}

void ThreadWatch::UpdateRates(Time now) {
  if (!rates_from_) rates_from_ = {.time = now, .counts = counts_};
  const std::uint64_t runs = counts_.runs - rates_from_->counts.runs;
  constexpr std::uint64_t kFewestRuns = 10;
  constexpr std::uint64_t kEnoughRuns = 200;
  // The count of sleeps is slow to read, so an idle thread's never is.
  const bool begins = !rates_from_->sleeps && runs > 0;
  // A thread may not live for long, so its first rates come sooner.
  const bool enough = runs >= std::clamp(rates_from_->counts.runs, kFewestRuns, kEnoughRuns);
  if (!begins && now - rates_from_->time < std::chrono::milliseconds(100) && !enough) return;
  Mark mark{now, counts_, rates_from_->sleeps};
  if (runs > 0) mark.sleeps = process_.ReadStatus(identity_.tid).sleeps - stops_;
  const double seconds = Seconds(now - rates_from_->time);
  const auto sleeps =
      static_cast<std::int64_t>(mark.sleeps.value_or(0) - rates_from_->sleeps.value_or(0));
  // One in a short time says little of the rate.
  rates_.runs = static_cast<double>(std::max<std::uint64_t>(runs, 1) - 1) / seconds;
  rates_.sleeps = begins ? 0 : static_cast<double>(std::max<std::int64_t>(sleeps - 1, 0)) / seconds;
  const double queued = Seconds(counts_.queued - rates_from_->counts.queued);
  const double on_core = Seconds(counts_.cpu_time - rates_from_->counts.cpu_time);
  rates_.on_core = on_core / seconds;
  rates_.queued = queued > 0 ? queued / (queued + on_core) : 0;
  rates_from_ = mark;
}

bool ThreadWatch::WantsStop() const {
  if (!still_at_ || !stack_ || stack_->registers.values[Registers::kFramePointer] ||
      hints_->frame_pointer_at != call_.pc) {
    return false;
  }
  return SurvivesStop(identity_.tid, call_) &&
         process_.ReadStatus(identity_.tid).state == RunState::kSleeping;
}

bool ThreadWatch::IsFaulting() const {
  const UniqueFd stat = OpenThreadFile(process_, identity_.tid, "stat");
  const std::string before = Reread(stat);
  return ParseStat(Reread(stat)).minor_faults > ParseStat(before).minor_faults;
}

void ThreadWatch::RefreshName(Time now) {
  const bool in_python = hints_->runs_python && identity_.tid != process_.pid();
  if (std::exchange(ran_python_at_name_read_, in_python) == in_python &&
      (!ran_since_name_read_ || now < next_name_read_))
    return;
  ran_since_name_read_ = false;
  next_name_read_ = now + std::min<Duration>(now - first_seen_, std::chrono::milliseconds(250));
  const auto interpreter = in_python ? target().space.current()->python.interpreter : nullptr;
  std::string name = interpreter ? interpreter->NameOf(identity_.tid) : "";
  named_in_python_ |= !name.empty();
  if (!named_in_python_) name = process_.ReadThreadFile(identity_.tid, "comm");
  if (name.empty()) return;
  if (!named_in_python_) name.pop_back();
  identity_.name = std::move(name);
}

std::optional<std::uint64_t> ThreadWatch::ReadRunCount() const {
  const std::optional<SchedulerCounts> counts = ParseSchedstat(Reread(schedstat_));
  return counts ? std::optional{counts->runs} : std::nullopt;
}

std::optional<std::uint64_t> ThreadWatch::UpdateCounts() {
  const std::optional<SchedulerCounts> counts = ParseSchedstat(Reread(schedstat_));
  if (!counts) return std::nullopt;
  counts_ = *counts;
  return counts->runs;
}

ThreadWatch::KnownFrame ThreadWatch::KnownFrame::Of(const StackCopy& copy,
                                                    std::uint64_t frame_pointer) {
  return {copy.registers.sp(), copy.registers.pc(), frame_pointer,
          copy.WordAt(RuntimeAddress{frame_pointer}),
          copy.WordAt(RuntimeAddress{frame_pointer + kReturnAddressAboveFramePointer})};
}

}  // namespace stackpoll
