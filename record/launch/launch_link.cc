#include "record/launch/launch_link.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <new>

#include "base/error.h"
#include "process/process.h"

namespace stackpoll {

LaunchLink::LaunchLink() {
  std::array<int, 2> ends{-1, -1};
  void* memory = MAP_FAILED;
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) {
    memory =
        mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  end_.Reset(ends[0]);
  other_end_.Reset(ends[1]);
  if (memory == MAP_FAILED) {
    throw Error("cannot start a process: " + ErrnoText(), "check `ulimit -n` and `-v`");
  }
  state_ = new (memory) State;
}

LaunchLink::~LaunchLink() { munmap(state_, sizeof(State)); }

void LaunchLink::KeepEnd(bool of_relay) {
  if (!of_relay) end_ = std::move(other_end_);
  other_end_.Reset();
}

void LaunchLink::Send(const Message& message, bool may_wait) const {
  send(end_.get(), &message, sizeof message, MSG_NOSIGNAL | (may_wait ? 0 : MSG_DONTWAIT));
}

std::optional<LaunchLink::Message> LaunchLink::Receive() {
  Message message;
  const ssize_t size = recv(end_.get(), &message, sizeof message, MSG_DONTWAIT);
  if (size == 0) end_.Reset();
  return size == sizeof message ? std::optional{message} : std::nullopt;
}

RunState RunStateOf(pid_t pid) {
  const ProcStatus status = ReadProcStatus(pid);
  return status.exists() ? status.state : RunState::kZombie;
}

}  // namespace stackpoll
