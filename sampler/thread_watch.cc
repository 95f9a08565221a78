#include "sampler/thread_watch.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

UniqueFd OpenThreadFile(const Process& process, pid_t tid, const char* name) {
  UniqueFd file = OpenToRead(fmt::format("task/{}/{}", tid, name), process.directory());
  if (!file && (errno == EMFILE || errno == ENFILE)) {
    throw Error("too many open files to follow the target's threads",
                "raise `ulimit -Hn`; each thread takes two, and a busy one up to fifty");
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

ThreadWatch::Activity ThreadWatch::Poll() {
  const std::shared_ptr<const MemoryMap> current = target().space.current();
  const MemoryMap& map = *current;
  // A copy from before the interpreter was found lacks its frames.
  if (std::exchange(knew_python_, !!map.python.interpreter) != !!map.python.interpreter)
    still_at_.reset();
  std::optional<std::uint64_t> run_count = UpdateCounts();
  if (run_count && run_count == still_at_) return activity_;
  still_at_.reset();
  ran_since_name_read_ = true;

  // A thread that wakes while its stack is being copied spoils the copy, and is polled again.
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

    StackCopy copy = CopyBlockedStack(identity_.tid, *state, map, hints_);
    // For a moment after its last switch, a dead thread still shows registers. Since it never runs
    // again, it would count as blocked until it is reaped.
    if (copy.top.bytes.empty() && !process_.HasMemory(identity_.tid)) return Activity::kGone;
    const std::optional<std::uint64_t> before = std::exchange(run_count, UpdateCounts());
    if (before ? before == run_count : text == Reread(syscall_)) {
      still_at_ = run_count;
      Keep(std::move(copy), *state);
      return activity_ = Activity::kBlocked;
    }
  }
  // Stopping a thread that blocks this often could harm it, so it goes without a stack.
  stack_.reset();
  return Activity::kBlocked;
}

void ThreadWatch::Keep(StackCopy copy, const SyscallState& call) {
  for (const KnownFrame& known : known_frames_) {
    if (KnownFrame::Of(copy, known.frame_pointer) != known) continue;
    copy.registers.values[Registers::kFramePointer] = known.frame_pointer;
    break;
  }
  still_since_ = copy.copied_at;
  stack_ = std::make_shared<StackCopy>(std::move(copy));
  call_ = call;
  RememberRecent(blocked_at_, call.pc);
  if (still_at_) timeouts_.Note(call, stack_, counts_);
}

bool ThreadWatch::HasBeenStillSince(Time time) const {
  return still_at_ && still_since_ <= time && still_at_ == ReadRunCount();
}

void ThreadWatch::NoteStop(std::shared_ptr<const StackCopy> stack, bool blocked) {
  if (const auto frame_pointer = stack->registers.values[Registers::kFramePointer];
      frame_pointer && stack->registers.pc() == hints_->frame_pointer_at) {
    RememberRecent(known_frames_, KnownFrame::Of(*stack, *frame_pointer));
  }
  timeouts_.Forget();
  UpdateRunRate();
  still_at_ = UpdateCounts();
  still_since_ = stack->copied_at;
  stack_ = std::move(stack);
  activity_ = blocked ? Activity::kBlocked : Activity::kReleased;
}

void ThreadWatch::UpdateRunRate() {
  const Time now = Clock::now();
  const std::optional<std::uint64_t> runs = ReadRunCount();
  if (!runs) return;
  if (rate_from_) {
    const auto [then, runs_then] = *rate_from_;
    constexpr std::uint64_t kEnoughRuns = 200;
    if (now - then < std::chrono::milliseconds(20) && *runs - runs_then < kEnoughRuns) return;
    run_hz_ = static_cast<double>(*runs - runs_then) / Seconds(now - then);
  }
  rate_from_ = {now, *runs};
}

bool ThreadWatch::WantsStop() const {
  if (!stack_ || stack_->registers.values[Registers::kFramePointer] ||
      hints_->frame_pointer_at != call_.pc) {
    return false;
  }
  return SurvivesStop(identity_.tid, call_) &&
         process_.ReadStatus(identity_.tid).state == RunState::kSleeping;
}

void ThreadWatch::RefreshName(Time now) {
  if (!ran_since_name_read_ || now < next_name_read_) return;
  ran_since_name_read_ = false;
  next_name_read_ = now + std::min<Duration>(now - first_seen_, std::chrono::milliseconds(250));
  ReadName();
}

void ThreadWatch::ReadName() {
  std::string name = process_.ReadThreadFile(identity_.tid, "comm");
  if (name.empty()) return;
  name.pop_back();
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

bool ThreadWatch::HasBlockedAt(std::uint64_t pc) const {
  return std::ranges::find(blocked_at_, pc) != blocked_at_.end();
}

ThreadWatch::KnownFrame ThreadWatch::KnownFrame::Of(const StackCopy& copy,
                                                    std::uint64_t frame_pointer) {
  return {copy.registers.sp(), copy.registers.pc(), frame_pointer,
          copy.WordAt(RuntimeAddress{frame_pointer}),
          copy.WordAt(RuntimeAddress{frame_pointer + kReturnAddressAboveFramePointer})};
}

}  // namespace stackpoll
