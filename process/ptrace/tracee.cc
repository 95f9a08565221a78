#include "process/ptrace/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/ptrace.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "base/byte_reader.h"
#include "base/text.h"
#include "base/unique_fd.h"
#include "process/procfs.h"

namespace stackpoll {
namespace {

constexpr std::uint64_t SignalBit(int signal) {
  return signal == 0 ? 0 : std::uint64_t{1} << (signal - 1);
}

std::uint64_t SignalsOf(const ProcText& status, std::string_view name) {
  return ParseInteger<std::uint64_t>(StatusField(status.get(), name), 16).value_or(0);
}

bool HasSignalForLeader(pid_t pid, pid_t tid) {
  __ptrace_peeksiginfo_args first{.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
  siginfo_t info{};
  if (ptrace(PTRACE_PEEKSIGINFO, tid, &first, &info) != 1) return false;
  const ProcText leader({pid, "status"});
  const std::uint64_t blocked =
      SignalsOf(leader, "SigBlk") | SignalsOf(ProcText({tid, "status"}), "SigBlk");
  return (SignalsOf(leader, "ShdPnd") & ~blocked) != 0 &&
         StatusField(leader.get(), "State").find_first_of("RSD") == 0;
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

std::uint64_t AuxiliaryValue(const ProcText& auxv, std::uint64_t type) {
  for (ByteReader entries(AsBytes(auxv.get())); !entries.empty();) {
    const auto entry = entries.Take<Elf64_auxv_t>();
    if (entry.a_type == type) return entry.a_un.a_val;
  }
  return 0;
}

bool HasFilterOfItsOwn(pid_t tid) {
  const auto filters = [](pid_t whose) {
    const ProcText status({whose, "status"});
    return std::pair{StatusNumber(status.get(), "Seccomp") != 0,
                     StatusNumber(status.get(), "Seccomp_filters")};
  };
  return filters(tid) > filters(gettid());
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
  const ProcText status({tid, "status"});
  const auto set = [&](std::string_view name) { return SignalsOf(status, name); };
  const std::uint64_t due =
      ((set("SigPnd") | set("ShdPnd")) & ~set("SigBlk")) | SignalBit(arriving);
  const std::uint64_t ignored = set("SigIgn") | (kIgnoredByDefault & ~set("SigCgt"));
  return {.real = (due & ~ignored) != 0, .ignored = (due & ignored) != 0};
}

}  // namespace stackpoll
