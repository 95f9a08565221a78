// Parsers for the `status` and `stat` files of a process or thread; see proc(5).
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stackpoll {

// The kernel's state letter. It has a few more, for its own threads.
enum class RunState : char {
  kGone = 0,  // The file could not be read.
  kRunning = 'R',
  kSleeping = 'S',
  kDiskSleep = 'D',
  kStopped = 'T',
  kZombie = 'Z',
  kDead = 'X',
};

struct Capabilities {
  std::uint64_t bits = 0;

  bool Has(unsigned capability) const { return ((bits >> capability) & 1U) != 0; }
};

// A field that the file lacks is zero.
struct ProcStatus {
  struct Ids {
    id_t real = 0;
    id_t effective = 0;
    id_t saved = 0;

    bool AreAll(id_t id) const { return real == id && effective == id && saved == id; }
  };
  // Bit 0 stands for signal 1.
  struct SignalMasks {
    std::uint64_t pending = 0;
    std::uint64_t pending_for_process = 0;
    std::uint64_t blocked = 0;
    std::uint64_t ignored = 0;
    std::uint64_t caught = 0;
  };
  struct Seccomp {
    int mode = 0;
    int filters = 0;  // From Linux 5.9 on.

    bool IsStricterThan(const Seccomp& other) const {
      return mode > other.mode || filters > other.filters;
    }
  };

  bool exists() const { return state != RunState::kGone; }

  std::array<char, 64> name{};  // Ends with a zero byte. The kernel has escaped any newline.
  RunState state = RunState::kGone;
  pid_t tgid = 0;
  pid_t parent = 0;
  pid_t tracer = 0;
  pid_t inner_id = 0;  // In its own pid namespace.
  int threads = 0;
  std::uint64_t sleeps = 0;  // Voluntary context switches.
  bool has_memory = false;   // False for a kernel thread, and for one that is exiting.
  bool has_shadow_stack = false;
  std::int64_t resident_kib = 0;
  std::int64_t peak_resident_kib = 0;
  Ids uid;
  Ids gid;
  Capabilities permitted;
  Capabilities effective;
  SignalMasks signals;
  Seccomp seccomp;
};

// Allocates nothing.
ProcStatus ParseStatus(std::string_view text);

// The real ids and the supplementary groups, also from `status`.
struct Credentials {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

// Nothing for a thread that is gone.
std::optional<Credentials> ParseCredentials(std::string_view status);

// A field that the file lacks is zero.
struct ProcStat {
  bool exists() const { return state != RunState::kGone; }

  RunState state = RunState::kGone;
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  unsigned flags = 0;  // The kernel's PF_ flags.
  std::int64_t minor_faults = 0;
  std::int64_t major_faults = 0;
  // In units of _SC_CLK_TCK. The kernel divides CPU time between the first two by its ticks.
  std::int64_t user_ticks = 0;
  std::int64_t system_ticks = 0;
  std::int64_t start_ticks = 0;  // Since boot.
  // Where the command line is in its memory.
  std::uintptr_t arguments_start = 0;
  std::uintptr_t arguments_end = 0;
};

ProcStat ParseStat(std::string_view text);

}  // namespace stackpoll
