#include "sampler/permission.h"

#include <elf.h>
#include <fmt/format.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/stat.h>

#include <array>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "sampler/arch.h"
#include "sampler/procfs.h"

namespace stackpoll {
namespace {

Error Refusal(pid_t pid, std::string_view cause, std::string remedy) {
  return Error(fmt::format("cannot attach to process {}: {}", pid, cause), std::move(remedy));
}

std::string UserName(std::int64_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(static_cast<uid_t>(uid), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : fmt::format("uid {}", uid);
}

std::uint64_t Capabilities(std::string_view status, std::string_view set) {
  return ParseInteger<std::uint64_t>(StatusField(status, set), 16).value_or(0);
}

// Whether the target's real, effective and saved ids ("Uid" or "Gid") all equal our own.
bool SameIds(const AccessFacts& facts, std::string_view field) {
  std::string_view ids = StatusField(facts.target_status, field);
  for (int i = 0; i < 3; ++i) {
    const auto id = ParseInteger<std::int64_t>(TakeUntil(ids, '\t'));
    if (id != StatusNumber(facts.own_status, field)) return false;
  }
  return true;
}

AccessFacts GatherFacts(const Process& process, pid_t tid) {
  AccessFacts facts{.pid = process.pid(),
                    .target_status = process.ReadThreadFile(tid, "status"),
                    .own_status = ReadFile("/proc/self/status").value_or("")};
  // The kernel hands the /proc files of a process that is not dumpable to root.
  struct stat memory {};
  if (fstatat(process.directory(), "mem", &memory, 0) == 0) {
    facts.dumpable = memory.st_uid == StatusNumber(facts.target_status, "Uid");
  }
  const std::string scope = ReadFile("/proc/sys/kernel/yama/ptrace_scope").value_or("");
  facts.yama_scope = ParseInteger<int>(Trim(scope)).value_or(0);
  return facts;
}

void CheckNotTraced(const Process& process, pid_t tid) {
  // Another sampler holds a thread for microseconds at a time; a debugger holds it for good.
  std::int64_t tracer = 0;
  for (int look = 0; look < 3; ++look) {
    tracer = StatusNumber(process.ReadThreadFile(tid, "status"), "TracerPid");
    if (tracer == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  const std::string status = ReadFile(fmt::format("/proc/{}/status", tracer)).value_or("");
  throw Refusal(
      process.pid(),
      fmt::format("it is already traced by {} (pid {})", StatusField(status, "Name"), tracer),
      "detach that tracer first; a process can have only one");
}

void CheckArchitecture(const Process& process, pid_t tid) {
  const UniqueFd file = OpenToRead(fmt::format("task/{}/exe", tid), process.directory());
  Elf64_Ehdr header{};
  if (!file || read(file.get(), &header, sizeof header) != sizeof header) return;
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != kElfMachine) {
    throw Refusal(process.pid(), fmt::format("it is not an {} program", kArchitectureName),
                  "rebuild it for this architecture");
  }
}

}  // namespace

Error ExplainRefusal(const AccessFacts& facts) {
  const std::uint64_t own = Capabilities(facts.own_status, "CapEff");
  const std::int64_t owner = StatusNumber(facts.target_status, "Uid");
  const std::string privilege =
      StatusNumber(facts.own_status, "Uid") == 0
          ? "grant CAP_SYS_PTRACE, which this root user lacks (docker: --cap-add SYS_PTRACE)"
          : "use sudo";
  const auto refusal = [&](std::string_view cause, std::string_view remedy) {
    return Refusal(facts.pid, cause, fmt::format("{}{}", remedy, privilege));
  };
  if (facts.yama_scope >= 3) {
    return Refusal(facts.pid, "Yama forbids all tracing (kernel.yama.ptrace_scope is 3)",
                   "an administrator must lower that setting and reboot");
  }
  if ((own & (1U << CAP_SYS_PTRACE)) == 0) {
    if (owner != StatusNumber(facts.own_status, "Uid")) {
      return refusal(fmt::format("it belongs to another user ({})", UserName(owner)),
                     "run stackpoll as that user, or ");
    }
    if (!SameIds(facts, "Uid") || !SameIds(facts, "Gid")) {
      return refusal("it runs with another effective user or group id", "");
    }
    if ((Capabilities(facts.target_status, "CapPrm") & ~own) != 0) {
      return refusal("it holds capabilities that stackpoll lacks", "");
    }
    if (!facts.dumpable) return refusal("it is marked as not dumpable (PR_SET_DUMPABLE)", "");
    if (facts.yama_scope == 2) {
      return refusal("Yama requires CAP_SYS_PTRACE (kernel.yama.ptrace_scope is 2)", "");
    }
    if (facts.yama_scope == 1) {
      return refusal("Yama allows tracing descendants only (kernel.yama.ptrace_scope is 1)",
                     "launch it with `stackpoll record -- COMMAND`, or ");
    }
  }
  return Refusal(facts.pid, "permission denied, though user, capabilities and Yama allow it",
                 "look for an SELinux, AppArmor or seccomp denial in the system log");
}

void CheckCanSample(const Process& process) {
  const pid_t pid = process.pid();
  if (pid == getpid()) throw Refusal(pid, "it is stackpoll itself", "give the target's pid");
  const std::optional<pid_t> tid = process.LiveThread();
  if (!tid) throw Refusal(pid, "it has already exited", "give the pid of a running process");
  if (StatusField(process.ReadThreadFile(*tid, "status"), "VmSize").empty()) {
    throw Refusal(pid, "it is a kernel thread, or is exiting", "give the pid of a running program");
  }
  // Reading this file takes the same right as PTRACE_SEIZE, without touching the target.
  if (!ReadFile(fmt::format("task/{}/syscall", *tid), process.directory())) {
    if (errno == EPERM || errno == EACCES) throw ExplainRefusal(GatherFacts(process, *tid));
    throw Refusal(pid, fmt::format("cannot read /proc/{}/syscall: {}", pid, ErrnoText()),
                  "check that it still runs, and on a real Linux kernel (gVisor lacks this file)");
  }
  CheckNotTraced(process, *tid);
  CheckArchitecture(process, *tid);
}

}  // namespace stackpoll
