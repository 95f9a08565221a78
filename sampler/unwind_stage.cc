#include "sampler/unwind_stage.h"

#include <algorithm>

#include "runtimes/python.h"
#include "unwind/python_frames.h"

namespace stackpoll {
namespace {

constexpr std::size_t kMaxBacklogBytes = 48 << 20;

}  // namespace

UnwindStage::UnwindStage() : queue_(kMaxBacklogBytes), thread_([this] { Run(); }) {}

UnwindStage::~UnwindStage() {
  queue_.Close();
  thread_.join();
}

void UnwindStage::Submit(Job job) {
  std::size_t bytes = sizeof job;
  for (const ThreadSnapshot& thread : job.snapshot.threads) {
    // A copy that is shared has been counted already.
    const bool is_new = thread.stack.copy && !thread.stack.python &&
                        std::exchange(submitted_[thread.thread.serial], thread.stack.copy.get()) !=
                            thread.stack.copy.get();
    bytes += sizeof thread + (is_new ? thread.stack.copy->size() : 0);
  }
  for (const std::uint64_t serial : job.snapshot.gone) submitted_.erase(serial);
  queue_.PushQuietly(std::move(job), bytes);
}

void UnwindStage::ReadAhead(TargetPtr target) {
  if (target->space.IsStale()) queue_.PushWithoutWaiting(std::move(target), sizeof(Job));
}

void UnwindStage::Run() {
  while (!queue_.finished()) {
    auto item = queue_.Pop(std::chrono::seconds(1));
    if (!item) continue;
    if (Job* job = std::get_if<Job>(&*item)) {
      Complete(*job);
    } else if (AddressSpace& space = std::get<TargetPtr>(*item)->space; space.IsStale()) {
      space.Refresh();
    }
  }
}

std::shared_ptr<const CallStack> UnwindStage::Unwind(const ThreadSnapshot& thread, double leisure) {
  Unwound& unwound = latest_[thread.thread.serial];
  const std::shared_ptr<const StackCopy>& copy = thread.stack.copy;
  const TargetPtr& target = thread.thread.target;
  if (!unwound.stack || unwound.copy != copy) {
    Unwinder& unwinder = unwinders_.try_emplace(target, target->space).first->second;
    unwound.copy = copy;
    unwound.stack =
        std::make_shared<CallStack>(copy ? unwinder.Unwind(*copy, leisure) : CallStack{});
    if (copy && !unwound.stack->python.empty())
      copy->hints->python_under_native = IsPythonCalledByOtherCode(*unwound.stack);
  }
  if (!thread.stack.python) return unwound.stack;
  return std::make_shared<CallStack>(WithPythonFrames(*unwound.stack, *thread.stack.python));
}

// Using a stack again loses nothing if the thread always blocks there.
Doubt UnwindStage::DoubtOf(const ThreadSnapshot& thread,
                           const std::shared_ptr<const CallStack>& stack) {
  if (thread.state != CoreState::kBlocked) return thread.stack.doubt;
  Unwound& unwound = latest_[thread.thread.serial];
  constexpr int kAlways = 8;
  if (thread.stack.doubt == Doubt::kReused && unwound.same_waits >= kAlways) return Doubt::kNone;
  if (thread.stack.doubt != Doubt::kNone) return thread.stack.doubt;
  const bool same = unwound.last_wait && unwound.last_wait->frames == stack->frames &&
                    std::ranges::equal(unwound.last_wait->python, stack->python, {},
                                       &PythonCall::frame, &PythonCall::frame);
  unwound.same_waits = same ? std::min(unwound.same_waits + 1, kAlways) : 0;
  unwound.last_wait = stack;
  return Doubt::kNone;
}

// The recorder compares a few, to tell one long wait from many. More would fill its queue.
std::shared_ptr<const StackCopy> UnwindStage::CopyToPassOn(const ThreadSnapshot& thread) {
  constexpr Duration kInterval = std::chrono::milliseconds(120);
  const std::shared_ptr<const StackCopy>& copy = thread.stack.copy;
  Time& last = latest_[thread.thread.serial].copy_passed_at;
  if (!copy || copy->size() > kUsualStackBytes || copy->copied_at < last + kInterval)
    return nullptr;
  last = copy->copied_at;
  return copy;
}

void UnwindStage::Complete(Job& job) {
  for (ThreadSnapshot& thread : job.snapshot.threads) {
    std::shared_ptr<const CallStack> stack = Unwind(thread, job.leisure);
    // It was running some line of Python, and unread frames are not lost at random.
    const bool lacks_python = stack->python_unread && thread.state != CoreState::kBlocked &&
                              stack->interpreter->python()->layout;
    const Doubt doubt = lacks_python ? Doubt::kGuessed : DoubtOf(thread, stack);
    std::shared_ptr<const StackCopy> copy = CopyToPassOn(thread);
    const StackCopy* raw = thread.stack.python ? nullptr : thread.stack.copy.get();
    const bool tells_mode = raw != nullptr && raw->by_kernel &&
                            thread.state == CoreState::kRunning && doubt == Doubt::kNone;
    const bool faulting =
        thread.stack.faulting || (tells_mode && raw->in_kernel && !raw->in_system_call);
    job.sample.threads.push_back(
        {std::move(thread.thread), thread.state, std::move(stack), doubt, thread.stack.skidded_to,
         thread.stays, thread.wait, thread.runs, std::move(copy),
         tells_mode ? std::optional{raw->in_kernel} : std::nullopt, faulting, thread.blur});
  }
  for (const std::uint64_t serial : job.snapshot.gone) latest_.erase(serial);
  if (!job.snapshot.gone.empty()) {
    std::erase_if(unwinders_, [](const auto& entry) {
      return entry.first->exited || entry.first->lost_access;
    });
  }
  job.sample.time = job.snapshot.time;
  job.sample.gone = std::move(job.snapshot.gone);
  job.sample.has_staying = job.snapshot.has_staying;
  job.sink(std::move(job.sample));
}

}  // namespace stackpoll
