#include <poll.h>
#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "base/helper_process.h"
#include "gpu/device/helpers.h"
#include "gpu/device/pm_sampler.h"
#include "gpu/protocol/gpu_lock.h"

namespace stackpoll::device {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDecodeInterval = 20ms;
// For whoever has asked for the lock to take it.
constexpr Duration kAfterHandOver = 200ms;
constexpr Duration kAfterRefusal = 1s;

// Samples whenever it is asked to and can have the GPU's lock.
class Meter {
 public:
  void Run() {
    while (link_.open()) {
      std::array<pollfd, 2> events{{{link_.socket(), POLLIN, 0}, {lock_.get(), POLLIN, 0}}};
      const timespec timeout = TimeoutUntil(Clock::now() + kDecodeInterval);
      ppoll(events.data(), events.size(), wanted_.detail != Detail::kNone ? &timeout : nullptr,
            nullptr);
      bool asked = false;
      for (; std::optional<Message> message = link_.Receive(); asked = true)
        wanted_ = std::get<Measure>(std::move(*message));
      try {
        Step(events[1].revents != 0);
      } catch (const CountersBusy& error) {
        const bool had_started = running_ != Detail::kNone;
        link_.Send(Declined{error.Sentence()});
        const bool awaits_agent = wanted_.detail == Detail::kKernels;
        Release(had_started ? Duration{} : (awaits_agent ? kAfterHandOver : kAfterRefusal));
      }
      if (asked && wanted_.detail == Detail::kNone) {
        Release({});
        link_.Send(Samples{wanted_.uuid});
      }
    }
    Release({});
  }

  void Release(Duration pause) {
    if (!lock_) return;
    try {
      sampler_->Stop();
    } catch (const Error&) {
      _exit(1);  // That frees the counters, and nobody is told that they are free.
    }
    HandOverGpu(std::move(lock_), std::exchange(running_, Detail::kNone) != Detail::kNone);
    not_before_ = Clock::now() + pause;
  }

  const Link& link() const { return link_; }

 private:
  void Step(bool asked_for_lock) {
    // A send would wait while stackpoll is suspended, and nobody else could have the counters.
    pollfd room{link_.socket(), POLLOUT, 0};
    if (asked_for_lock || poll(&room, 1, 0) != 1) return Release(kAfterHandOver);
    if (lock_) link_.Send(Samples{wanted_.uuid, running_, sampler_->Take()});
    if (wanted_.detail != running_) Release({});
    if (lock_ || wanted_.detail == Detail::kNone || !link_.open() || Clock::now() < not_before_)
      return;
    if (!sampler_) sampler_ = PmSampler::Open(wanted_.uuid, wanted_.cupti_paths);
    lock_ = BorrowGpu(wanted_.uuid);
    if (!lock_) {
      if (!std::exchange(has_waited_, true)) link_.Send(Declined{std::string{kLockTaken}});
      return;
    }
    sampler_->Start(wanted_.detail);
    running_ = wanted_.detail;
  }

  Link link_{STDIN_FILENO};
  Measure wanted_;
  std::unique_ptr<PmSampler> sampler_;
  UniqueFd lock_;
  Detail running_ = Detail::kNone;
  Time not_before_;
  bool has_waited_ = false;
};

}  // namespace

int RunMeter() {
  BecomeExpendable("sp-gpu-meter");
  setpgid(0, 0);  // Ctrl-Z must not stop it while it has the counters.
  Meter meter;
  try {
    meter.Run();
  } catch (const Error& error) {
    meter.link().Send(Declined{error.Sentence()});
  }
  // The counters are given back before the lock, also after a failure.
  meter.Release({});
  // The driver's own clean-up takes long, and the kernel does the same.
  _exit(0);
}

}  // namespace stackpoll::device
