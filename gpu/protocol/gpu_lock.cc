#include "gpu/protocol/gpu_lock.h"

#include <poll.h>

#include <cerrno>

#include "gpu/protocol/socket_names.h"

namespace stackpoll {
namespace {

// The target's threads are parked meanwhile. PM sampling takes 50 ms to stop, and 350 ms to start.
constexpr int kHandOverLimitMs = 500;

std::string LockName(const std::string& uuid) { return "counters-" + uuid; }

UniqueFd TryLock(const std::string& uuid) {
  UniqueFd socket = NewSocket();
  return UseName(bind, socket, LockName(uuid)) ? std::move(socket) : UniqueFd{};
}

}  // namespace

UniqueFd BorrowGpu(const std::string& uuid) {
  constexpr int kBacklog = 8;
  UniqueFd lock = TryLock(uuid);
  return lock && listen(lock.get(), kBacklog) == 0 ? std::move(lock) : UniqueFd{};
}

void HandOverGpu(UniqueFd lock, bool had_counters) {
  const UniqueFd asker{accept4(lock.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
  lock.Reset();
  if (had_counters) send(asker.get(), "", 1, MSG_NOSIGNAL);
}

GpuLock LockGpu(const std::string& uuid, const std::function<void()>& meanwhile) {
  if (UniqueFd lock = TryLock(uuid)) return {std::move(lock)};
  const UniqueFd request = NewSocket();
  if (!UseName(connect, request, LockName(uuid))) return {TryLock(uuid)};
  if (meanwhile) meanwhile();
  pollfd answer{request.get(), POLLIN, 0};
  const bool answered = TEMP_FAILURE_RETRY(poll(&answer, 1, kHandOverLimitMs)) == 1;
  UniqueFd lock = TryLock(uuid);
  // The borrower takes the lock back if we are long in coming.
  if (!lock && answered && meanwhile) return LockGpu(uuid);
  char byte = 0;
  const std::optional<ucred> holder = Peer(request);
  return {std::move(lock),
          recv(request.get(), &byte, 1, 0) == 1 && holder && holder->uid == geteuid()};
}

}  // namespace stackpoll
