#include "sampler/unwind_stage.h"

#include <algorithm>

#include "process/rank_cores.h"
#include "runtimes/python.h"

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
    // A copy that is shared further than with its thread's watch has been counted already.
    const bool is_new = thread.stack && thread.stack.use_count() <= 2;
    bytes += sizeof thread + (is_new ? thread.stack->size() : 0);
  }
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
      KeepToRanksCores(job->sample.progress.napping);
      Complete(*job);
    } else if (AddressSpace& space = std::get<TargetPtr>(*item)->space; space.IsStale()) {
      space.Refresh();
    }
  }
}

void UnwindStage::Complete(Job& job) {
  std::unordered_map<std::uint64_t, Unwound> present;
  for (ThreadSnapshot& thread : job.snapshot.threads) {
    auto known = latest_.extract(thread.thread.serial);
    Unwound& unwound =
        known ? present.insert(std::move(known)).position->second : present[thread.thread.serial];
    if (!unwound.stack || unwound.copy != thread.stack) {
      unwound.copy = thread.stack;
      const TargetPtr& target = thread.thread.target;
      Unwinder& unwinder = unwinders_.try_emplace(target, target->space).first->second;
      CallStack stack = thread.stack ? unwinder.Unwind(*thread.stack, job.leisure) : CallStack{};
      CheckMovedPythonFrames(stack);
      unwound.stack = std::make_shared<CallStack>(std::move(stack));
    }
    // It was running some line of Python, and unread frames are not lost at random.
    thread.uncertain |= unwound.stack->python_unread && !thread.blocked &&
                        unwound.stack->interpreter->python()->layout;
    job.sample.threads.push_back(
        {std::move(thread.thread), thread.blocked, unwound.stack, thread.skidded_to});
  }
  latest_ = std::move(present);
  std::erase_if(unwinders_,
                [](const auto& entry) { return entry.first->exited || entry.first->lost_access; });
  job.sample.time = job.snapshot.time;
  job.sample.uncertain = job.snapshot.lost_thread ||
                         std::ranges::any_of(job.snapshot.threads, &ThreadSnapshot::uncertain);
  job.sample.lateness = job.snapshot.polled_at.value_or(job.due) - job.due;
  job.sample.queued = std::min(job.sample.queued, job.sample.lateness);
  job.sink(std::move(job.sample));
}

}  // namespace stackpoll
