#include "process/ptrace/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "base/byte_reader.h"
#include "base/clock.h"
#include "base/unique_fd.h"

namespace stackpoll {
namespace {

constexpr std::uint64_t SignalBit(int signal) {
  return signal == 0 ? 0 : std::uint64_t{1} << (signal - 1);
}

bool HasSignalForLeader(pid_t pid, pid_t tid) {
  __ptrace_peeksiginfo_args first{.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
  siginfo_t info{};
  if (ptrace(PTRACE_PEEKSIGINFO, tid, &first, &info) != 1) return false;
  const ProcStatus leader = ReadTraceeStatus(pid);
  const std::uint64_t blocked = leader.signals.blocked | ReadTraceeStatus(tid).signals.blocked;
  return (leader.signals.pending_for_process & ~blocked) != 0 &&
         (leader.state == RunState::kRunning || leader.state == RunState::kSleeping ||
          leader.state == RunState::kDiskSleep);
}

}  // namespace

bool PeekMemory(pid_t tid, std::uint64_t address, std::span<std::byte> bytes) {
  for (std::size_t at = 0; at + sizeof(long) <= bytes.size(); at += sizeof(long)) {
    errno = 0;
    const long word = ptrace(PTRACE_PEEKDATA, tid, address + at, nullptr);
    if (errno != 0) return false;
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  return true;
}

bool PokeMemory(pid_t tid, std::uint64_t address, std::span<const std::byte> bytes) {
  for (ByteReader words(bytes); !words.empty(); address += sizeof(long)) {
    if (ptrace(PTRACE_POKEDATA, tid, address, words.Take<long>()) != 0) return false;
  }
  return true;
}

ProcText::ProcText(const ProcPath& path) {
  const UniqueFd file{open(path.get(), O_RDONLY | O_CLOEXEC)};
  size_ = static_cast<std::size_t>(std::max(read(file.get(), text_.data(), text_.size()), 0L));
}

ProcStatus ReadTraceeStatus(pid_t tid) { return ParseStatus(ProcText({tid, "status"}).get()); }

std::uint64_t AuxiliaryValue(const ProcText& auxv, std::uint64_t type) {
  for (ByteReader entries(AsBytes(auxv.get())); !entries.empty();) {
    const auto entry = entries.Take<Elf64_auxv_t>();
    if (entry.a_type == type) return entry.a_un.a_val;
  }
  return 0;
}

bool HasOwnSeccompFilter(pid_t tid) {
  return ReadTraceeStatus(tid).seccomp.IsStricterThan(ReadTraceeStatus(gettid()).seccomp);
}

void LeaveSignalsToLeader(pid_t pid, pid_t tid) {
  const Time limit = Clock::now() + std::chrono::milliseconds(5);
  while (tid != pid && HasSignalForLeader(pid, tid) && Clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

DueSignals DueSignals::Of(pid_t tid, int arriving) {
  constexpr std::uint64_t kIgnoredByDefault =
      SignalBit(SIGCHLD) | SignalBit(SIGCONT) | SignalBit(SIGURG) | SignalBit(SIGWINCH);
  const ProcStatus::SignalMasks masks = ReadTraceeStatus(tid).signals;
  const std::uint64_t due =
      ((masks.pending | masks.pending_for_process) & ~masks.blocked) | SignalBit(arriving);
  const std::uint64_t ignored = masks.ignored | (kIgnoredByDefault & ~masks.caught);
  return {.real = (due & ~ignored) != 0, .ignored = (due & ignored) != 0};
}

}  // namespace stackpoll
