#include "record/launch/signal_relay.h"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

namespace stackpoll {
namespace {

// With its value and its sender, where the kernel lets us claim those.
void SendOn(pid_t pid, const SignalInfo& signal) {
  const auto number = static_cast<int>(signal.ssi_signo);
  if (signal.ssi_code >= 0 || signal.ssi_code == SI_TKILL) {
    kill(pid, number);
    return;
  }
  siginfo_t info{};
  info.si_signo = number;
  info.si_code = signal.ssi_code;
  info.si_pid = static_cast<pid_t>(signal.ssi_pid);
  info.si_uid = signal.ssi_uid;
  info.si_ptr = reinterpret_cast<void*>(signal.ssi_ptr);
  syscall(SYS_rt_sigqueueinfo, pid, number, &info);
}

// The kernel signals a group with its task list locked, and this call takes that lock.
void AwaitSignalsToGroup() { setpgid(0, getpgrp()); }

class SignalRelay {
 public:
  SignalRelay(LaunchLink& link, pid_t recorder)
      : link_(link), state_(link.state()), recorder_(recorder) {}

  int Run() {
    std::optional<int> recorder_status;
    for (;;) {
      if (int status = 0; !recorder_status && waitpid(recorder_, &status, WNOHANG) == recorder_) {
        recorder_status = status;
        recorder_ = 0;
      }
      if (recorder_status && (HasEnded() || link_.fd() < 0)) return *recorder_status;
      // Signals stay pending until there is a command.
      if (state_.command == 0) {
        usleep(500);
        while (link_.Receive()) {
        }
        continue;
      }
      if (state_.stops == stops_) signals_.Wait(ledger_.next_due(), link_.fd());
      const unsigned stops = state_.stops;
      Collect(stops != stops_);
      for (const SignalLedger::Settled& settled : ledger_.TakeSettled(Clock::now())) Pass(settled);
      if (std::exchange(stops_, stops) != stops && !ledger_.NoteStop()) StopWithCommand();
    }
  }

 private:
  using Kind = LaunchLink::Message::Kind;

  bool HasEnded() const { return state_.exit_status != LaunchLink::kNoStatus; }

  // Until a moment at which neither we nor the parent have a signal pending.
  void Collect(bool has_stopped) {
    constexpr int kMostRounds = 16;
    std::vector<Receipt> receipts;
    TakeOwn(receipts);
    TakeOthers(receipts);
    const bool worth_asking =
        has_stopped || !receipts.empty() || ledger_.next_due() <= Clock::now();
    for (int round = 0; worth_asking && round < kMostRounds; ++round) {
      AwaitSignalsToGroup();
      FlushParent(receipts);
      AwaitSignalsToGroup();
      if (!TakeOwn(receipts)) break;
    }
    if (!HasEnded()) ledger_.Add(receipts, Clock::now());
  }

  bool TakeOwn(std::vector<Receipt>& receipts) {
    const std::size_t before = receipts.size();
    for (const SignalInfo& signal : signals_.Take()) {
      const bool from_parent = static_cast<pid_t>(signal.ssi_pid) == state_.parent;
      if (IsSelfCaused(signal) || from_parent) continue;
      receipts.push_back({Receiver::kRelay, signal});
      if (signal.ssi_signo != SIGINT && signal.ssi_signo != SIGQUIT) continue;
      state_.interrupted = true;
      state_.ctrl_c |= signal.ssi_signo == SIGINT && signal.ssi_code == SI_KERNEL;
      if (recorder_ != 0) kill(recorder_, kLaunchWakeSignal);
    }
    return receipts.size() > before;
  }

  // Returns whether the parent has answered.
  bool TakeOthers(std::vector<Receipt>& receipts) {
    while (const std::optional<LaunchLink::Message> message = link_.Receive()) {
      if (message->kind == Kind::kFlush) return true;
      if (message->kind == Kind::kReceipt) receipts.push_back(message->receipt);
    }
    return false;
  }

  void FlushParent(std::vector<Receipt>& receipts) {
    constexpr int kPatienceMs = 20;
    link_.Send({Kind::kFlush}, false);
    bool was_stopped = false;
    while (!TakeOthers(receipts) && !HasEnded() && link_.fd() >= 0) {
      pollfd answer{link_.fd(), POLLIN, 0};
      if (poll(&answer, 1, kPatienceMs) > 0) continue;
      const RunState parent = RunStateOf(state_.parent);
      if (parent == RunState::kZombie) return;
      if (parent != RunState::kStopped) continue;
      was_stopped = true;
      kill(state_.parent, SIGCONT);
    }
    if (!was_stopped) return;
    // STOP went to the group, and CONT to us alone. Any CONT that the parent reports came before.
    std::erase_if(receipts, [](const Receipt& receipt) {
      return receipt.receiver == Receiver::kParent && receipt.signal.ssi_signo == SIGCONT;
    });
    ledger_.NoteStop();
  }

  void Pass(const SignalLedger::Settled& settled) const {
    using Reach = SignalLedger::Reach;
    if (HasEnded()) return;
    if (settled.reach == Reach::kPid) return SendOn(state_.command, settled.signal);
    const pid_t group = getpgid(state_.command);
    if (settled.reach != Reach::kGroup || group == getpgrp()) return;
    const auto sender = static_cast<pid_t>(settled.signal.ssi_pid);
    if (group == state_.command && getpgrp() == getpid()) {
      // A command that makes a group of its own, as `timeout` does, would have led ours unwrapped.
      kill(-group, static_cast<int>(settled.signal.ssi_signo));
    } else if (sender != 0 && sender == getppid() && sender == getpgrp()) {
      // A `timeout` around us has signalled our pid too, and the two have become one.
      SendOn(state_.command, settled.signal);
    }
  }

  // A shell waits for us, and takes the terminal back only when we stop.
  void StopWithCommand() const {
    state_.relay_suspended = true;
    if (const int signal = state_.stop_signal) TakeDefaultAction(signal);
    state_.relay_suspended = false;
  }

  LaunchLink& link_;
  LaunchLink::State& state_;
  pid_t recorder_;  // 0 once it has ended.
  const SignalReader signals_;
  SignalLedger ledger_;
  unsigned stops_ = 0;
};

}  // namespace

int RelaySignals(LaunchLink& link, pid_t recorder) { return SignalRelay(link, recorder).Run(); }

}  // namespace stackpoll
