// The agent's entry and exit points: dlopen or a direct call by the loader, the injection hooks of
// the driver and NVTX, and the exit of the process. Nothing may be thrown, printed or signalled
// into the target.
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>

#include "base/signal_set.h"
#include "base/text.h"
#include "gpu/agent/collectors/nvtx.h"
#include "gpu/agent/cuda/counter_claim.h"
#include "gpu/agent/session/live_session.h"
#include "runtimes/cuda.h"

namespace stackpoll::agent {
namespace {

using namespace std::chrono_literals;

// How long an attach waits for the last session to end.
constexpr Duration kTurnLimit = 4s;

// The one session that a process can have at a time, and the thread that runs it.
class Slot {
 public:
  // Never destroyed, since the agent's thread may outlive the static destructors.
  static Slot& Get() {
    static auto* const slot = new Slot;
    return *slot;
  }

  // Whether this is the child of a fork, where any lock may be held for ever.
  bool forked() const { return forked_; }

  // False if there is a thread already, which then takes this attach next. A second one would get
  // another of malloc's arenas, and each arena keeps megabytes of what CUPTI has freed in it.
  bool AskForThread() {
    const std::lock_guard lock(mutex_);
    if (has_thread_) wanted_until_ = Clock::now() + kTurnLimit;
    return !std::exchange(has_thread_, true);
  }

  // False if the thread is to end.
  bool TakeNextAttach() {
    const std::lock_guard lock(mutex_);
    has_thread_ = Clock::now() < std::exchange(wanted_until_, {});
    return has_thread_;
  }

  // Null if no profiler is listening.
  LiveSession* Claim(bool launched) {
    const std::lock_guard lock(mutex_);
    if (exiting_) return nullptr;
    UniqueFd socket = ConnectToProfiler();
    if (!socket) return nullptr;
    std::call_once(fork_handler_, [] { pthread_atfork(nullptr, nullptr, OnFork); });
    // Exit handlers run in reverse, and ours must come before those that CUPTI has just added.
    const auto handle_exit = [] { static_cast<void>(std::atexit(OnExit)); };
    session_ = std::make_unique<LiveSession>(std::move(socket), launched, handle_exit);
    return session_.get();
  }

  void Release() {
    // Subscribing again while threads are on their way out of the old callbacks has hung CUPTI.
    if (!exiting_) std::this_thread::sleep_for(100ms);
    const std::lock_guard lock(mutex_);
    session_.reset();
    freed_.notify_all();
  }

 private:
  static void OnFork() {
    Get().forked_ = true;
    CounterClaim::DropAllInChild();
    Hooks::TurnOffForGood();
  }

  static void OnExit() {
    Slot& slot = Get();
    if (slot.forked_ || slot.exiting_.exchange(true)) return;
    std::unique_lock lock(slot.mutex_);
    if (slot.session_) slot.session_->OnProcessExit();
    slot.freed_.wait_for(lock, 6s, [&] { return !slot.session_; });
  }

  std::mutex mutex_;
  std::condition_variable freed_;
  std::unique_ptr<LiveSession> session_;
  bool has_thread_ = false;
  Time wanted_until_;
  std::once_flag fork_handler_;
  std::atomic<bool> forked_ = false;
  std::atomic<bool> exiting_ = false;
};

// Null if there is nothing to run.
LiveSession* OpenSession(bool launched) {
  LiveSession* session = Slot::Get().Claim(launched);
  if (session == nullptr || session->Open()) return session;
  Slot::Get().Release();
  return nullptr;
}

// Runs a session that is open already, or else opens one first.
void Serve(LiveSession* session) {
  if (session == nullptr) session = OpenSession(false);
  if (session == nullptr) return;
  session->Run();
  Slot::Get().Release();
}

void AgentMain(LiveSession* opened) noexcept {
  pthread_setname_np(pthread_self(), kAgentThreadName);
  Hooks::ExemptThisThread();
  try {
    do {
      Serve(std::exchange(opened, nullptr));
    } while (Slot::Get().TakeNextAttach());
  } catch (const std::exception&) {
    // Out of memory or descriptors. The gate may still point at the session, so that stays.
    Hooks::TurnOffForGood();
  }
}

// The default size follows `ulimit -s`, which can be too small for CUPTI, or gigabytes.
bool StartAgentThread(LiveSession* opened) {
  constexpr std::size_t kStackBytes = 8 << 20;
  const auto run = [](void* session) -> void* {
    AgentMain(static_cast<LiveSession*>(session));
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, run, opened) == 0;
  pthread_attr_destroy(&attributes);
  return started;
}

void DeclineAsForked() {
  Channel channel(ConnectToProfiler());
  channel.Send(protocol::Hello{});
  channel.Send(protocol::Problem{protocol::ErrorCode::kForked, ""});
  channel.Send(protocol::Stopped{});
}

void Begin(bool launched) noexcept {
  // Threads inherit this, so none of the target's signals is ever handled on one of ours.
  const ScopedSignalMask blocked(SIG_SETMASK, AllSignals());
  try {
    if (Slot::Get().forked()) return DeclineAsForked();
    if (!Slot::Get().AskForThread()) return;
    // When launched, callbacks must be on before cuInit returns. When attached, this is a borrowed
    // thread, and everything is left to our own.
    LiveSession* session = launched ? OpenSession(true) : nullptr;
    if (launched && session == nullptr && !Slot::Get().TakeNextAttach()) return;
    if (!StartAgentThread(session)) Hooks::TurnOffForGood();
  } catch (const std::exception&) {
    Hooks::TurnOffForGood();
  }
}

pid_t LaunchedPid() {
  const char* pid = std::getenv(protocol::kLaunchedVariable);
  return ParseInteger<pid_t>(pid != nullptr ? pid : "").value_or(0);
}

bool WasLaunched() {
  return LaunchedPid() == getpid() || std::getenv(protocol::kChildrenVariable) != nullptr;
}

void BeginAtLaunch() {
  if (LaunchedPid() != getpid()) RegisterAsDescendantOf(LaunchedPid());
  Begin(true);
}

[[gnu::constructor]] void OnLoad() {
  if (!WasLaunched()) Begin(false);
}

}  // namespace
}  // namespace stackpoll::agent

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::visibility("default")]] void stackpoll_attach() { stackpoll::agent::Begin(false); }

// The driver calls this during cuInit, in the library that CUDA_INJECTION64_PATH names.
[[gnu::visibility("default")]] int InitializeInjection() {
  if (stackpoll::agent::WasLaunched()) stackpoll::agent::BeginAtLaunch();
  return 1;
}

// Each library's copy of NVTX calls this at its first use, in what NVTX_INJECTION64_PATH names.
[[gnu::visibility("default")]] int InitializeInjectionNvtx2(const void* (*tables)(std::uint32_t)) {
  return stackpoll::agent::WasLaunched() && stackpoll::agent::InstallNvtxHooks(tables) ? 1 : 0;
}
}
