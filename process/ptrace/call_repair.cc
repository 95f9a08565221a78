#include "process/ptrace/call_repair.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>
#include <utility>

#include "process/arch/arch.h"
#include "process/ptrace/remainder_stub.h"
#include "process/ptrace/tracee.h"
#include "process/system_calls.h"

namespace stackpoll {
namespace {

class Repairer {
 public:
  Repairer(pid_t tid, user_regs_struct& registers, const StopCause& cause)
      : tid_(tid), registers_(registers), cause_(cause) {}

  CallRepair Run() {
    if (const std::optional<StubState> stub = ReadStub(tid_, registers_)) return LeaveStub(*stub);
    const auto [call, result] = CallAtStop(registers_);
    if (call.number < 0) return {};
    if (WasInterrupted(result)) return Repeat(call, result);
    // This is how a connect that was made again says that it has timed out.
    if (call.number == SYS_connect && result == -EALREADY && !cause_.interrupt) {
      SetCallResult(registers_, -EINPROGRESS);
      WriteRegisters(tid_, registers_);
    }
    // `int $0x80` has other call numbers. After an exec, nothing shows how the call was made.
    if (!Registers::FromPtrace(registers_).AreInSystemCall() && !IsExec(call.number)) return {};
    return Finish(!cause_.interrupt);
  }

 private:
  // Reading these takes 10 µs, and few stops need them.
  const DueSignals& signals() {
    if (!signals_) signals_ = DueSignals::Of(tid_, cause_.signal);
    return *signals_;
  }

  // Whether the call would have been interrupted without us too.
  bool IsReallySignalled() { return cause_.job_control || signals().real; }
  bool IsDisturbedByUs() { return cause_.interrupt || signals().ignored; }

  CallRepair Repeat(const SyscallState& call, std::int64_t result) {
    if (result == -EINTR) {
      if (cause_.job_control || !IsDisturbedByUs()) return {};
      // The descriptor is gone, and its number may be another thread's by now.
      const bool closed = call.number == SYS_close;
      if (closed && IsReallySignalled()) return {};
      // The kernel turns this back into EINTR if a handler is about to run.
      SetCallResult(registers_, closed ? 0 : kRestartUnlessHandled);
      WriteRegisters(tid_, registers_);
      if (closed) return {};
    }
    const bool fragile = !LosesNoWorkWhenRepeated(call.number) || call.number == SYS_connect;
    if (!fragile && cause_.interrupt && cause_.signal == 0) return {.goes_on = !cause_.job_control};
    const bool goes_on = !IsReallySignalled();
    return {.goes_on = goes_on,
            .fragile = goes_on && fragile,
            .started_over = fragile && signals().ignored};
  }

  // `uncertain` if the call may well have ended by itself.
  CallRepair Finish(bool uncertain) {
    const auto [call, result] = CallAtStop(registers_);
    Remainder remainder = PlanRemainder(tid_, call, result);
    if (remainder.empty() || (!remainder.untraced && IsReallySignalled())) return {};
    if (uncertain && remainder.may_time_out && !IsDisturbedByUs()) return {};
    const std::optional<user_regs_struct> in_stub = PrepareStub(tid_, registers_, remainder);
    if (!in_stub || !WriteRegisters(tid_, *in_stub)) return {};
    return {.goes_on = !remainder.untraced,
            .fragile = !remainder.untraced,
            .started_over = remainder.may_time_out && signals().ignored,
            .in_stub = true};
  }

  // The thread is put back into its own code, so that a signal handler finds it there, and a new
  // remainder is planned if more is left.
  CallRepair LeaveStub(const StubState& stub) {
    const bool counts = stub.step.count_at != RemainderStep::kNowhere;
    const bool complete =
        stub.result && (counts ? std::cmp_equal(*stub.result, stub.step.expected) : !stub.last);
    registers_ = stub.cut_call;
    if (complete && !stub.last && !IsReallySignalled())
      return {.goes_on = true, .fragile = true, .in_stub = true};
    WriteRegisters(tid_, registers_);
    if (!stub.result || complete) return Finish(false);
    const std::int64_t result = *stub.result;
    if (result == -EINTR) return IsDisturbedByUs() ? Finish(false) : CallRepair{};
    if (WasInterrupted(result)) return Finish(false);
    return result < 0 || (counts && result == 0) ? CallRepair{} : Finish(true);
  }

  pid_t tid_;
  user_regs_struct& registers_;
  const StopCause& cause_;
  std::optional<DueSignals> signals_;
};

}  // namespace

CallRepair RepairCall(pid_t tid, user_regs_struct& registers, const StopCause& cause) {
  return Repairer(tid, registers, cause).Run();
}

bool WriteRegisters(pid_t tid, const user_regs_struct& registers) {
  user_regs_struct copy = registers;
  iovec from{&copy, sizeof copy};
  return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &from) == 0;
}

}  // namespace stackpoll
