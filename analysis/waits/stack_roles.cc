#include "analysis/waits/stack_roles.h"

#include "profile/waits.h"
#include "runtimes/cuda.h"
#include "runtimes/libc.h"
#include "runtimes/python.h"
#include "runtimes/pytorch.h"

namespace stackpoll {

StackRoles::StackRoles(const Profile& profile, const OwnCode& own_code)
    : profile_(profile), own_code_(own_code), stacks_(profile.stacks.size() + 1) {
  for (const FrameRow& frame : profile.frames) {
    FrameRole& role = frames_.emplace_back();
    for (std::uint32_t bit = 1; const Handoff& handoff : Handoffs()) {
      if (handoff.IsWaiter(frame)) role.waits_in = &handoff;
      role.works_in |= handoff.IsWorker(frame) ? bit : 0;
      bit <<= 1U;
    }
  }
}

const StackRole& StackRoles::Of(Id stack) const {
  std::optional<StackRole>& role = stacks_[Index(stack + 1)];
  if (!role) role = Find(stack);
  return *role;
}

// A forked worker has its parent's frames too, beyond its own.
StackRole StackRoles::Find(Id stack) const {
  const Frames frames = FramesOf(profile_, stack);
  StackRole role{.wait = WaitByNames(frames)};
  bool only_libc = true;
  bool only_standard = true;
  for (const FrameRow* frame : frames) {
    const FrameRole& of_frame = frames_[Index(frame->id)];
    role.collects_garbage |= frame->function == kGarbageCollection;
    role.in_collective |= IsCollectiveWait(frame->function);
    role.in_cuda_copy |= frame->cuda_call && IsCudaCopy(frame->function);
    role.in_python |= frame->python && only_libc;
    role.in_own_python |= frame->python && only_libc && own_code_.IsOwn(*frame);
    role.reaps |=
        only_libc && IsLibc(frame->module) && PublicName(frame->function).starts_with("wait");
    role.has_python |= frame->python;
    role.works_in = of_frame.works_in;
    if (role.works_in != 0) break;
    if (own_code_.IsOwn(*frame) && !std::exchange(role.has_own_code, true)) {
      role.waits_plainly = only_standard;
    }
    const Handoff* handoff = role.has_own_code ? nullptr : of_frame.waits_in;
    if (handoff != nullptr && (role.waits_in == nullptr || !handoff->is_guess))
      role.waits_in = handoff;
    only_libc &= IsLibcOrVdso(frame->module);
    only_standard &= IsStandardLibrary(*frame);
  }
  return role;
}

Id StackRoles::ServedBy(Id stack) const {
  for (const Handoff& handoff : Handoffs()) {
    if (!handoff.is_inner || !Of(stack).WorksIn(handoff)) continue;
    const auto [waiter, is_new] = waiters_.try_emplace(&handoff);
    if (is_new) waiter->second = FindWaiter(handoff);
    return waiter->second;
  }
  return kNoId;
}

Id StackRoles::FindWaiter(const Handoff& handoff) const {
  std::map<Frames, std::pair<std::int64_t, Id>> by_lines;
  std::int64_t all = 0;
  for (const SampleRow& run : profile_.samples) {
    if (Of(run.stack).waits_in != &handoff) continue;
    auto& [count, stack] = by_lines[own_code_.Own(run.stack)];
    count += run.count;
    stack = run.stack;
    all += run.count;
  }
  for (const auto& [lines, found] : by_lines) {
    if (100 * found.first >= 98 * all) return found.second;
  }
  return kNoId;
}

std::string_view StackRoles::WaitOf(const Observation& thread) const {
  if (thread.state != state::kBlocked) return "";
  const StackRole& role = Of(thread.run->stack);
  const std::string_view wait = CombineWaits(thread.run->wait, role.wait);
  // Python's conditions are written in its library. What a line of the user's blocks on is a lock.
  const bool python_lock = wait == wait_kind::kCondition && role.wait.empty() && role.in_own_python;
  return python_lock ? wait_kind::kLock : wait;
}

}  // namespace stackpoll
