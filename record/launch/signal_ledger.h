#pragma once

#include <deque>
#include <span>
#include <vector>

#include "record/signals.h"

namespace stackpoll {

// A signal does not say whom else it was sent to. So two other processes of ours report theirs, and
// this matches them with those that came to stackpoll's own pid.
enum class Receiver {
  kRelay,     // Has stackpoll's pid.
  kParent,    // Is in its process group.
  kRecorder,  // Is in no group of the job's, and gets only what is sent to each process in turn.
};

struct Receipt {
  Receiver receiver = Receiver::kRelay;
  SignalInfo signal{};
};

class SignalLedger {
 public:
  // For a sender that goes from process to process to get to the others.
  static constexpr Duration kGrace = std::chrono::milliseconds(100);
  // The same, if it began with the others.
  static constexpr Duration kMemory = std::chrono::seconds(1);

  // `timeout` signals its child and then its group. Unwrapped, the first is as a rule still pending
  // when the second comes, and the kernel makes one of them.
  static constexpr Duration kEcho = std::chrono::milliseconds(20);

  enum class Reach { kPid, kGroup, kEachProcess };
  struct Settled {
    SignalInfo signal;
    Reach reach;
  };

  // `receipts` holds all copies of a signal to the group, or none.
  void Add(std::span<const Receipt> receipts, Time now);

  // The relay's signals whose grace is over, in order.
  std::vector<Settled> TakeSettled(Time now);
  Time next_due() const;

  // The command has stopped, so earlier copies of CONT are of no more use. Returns whether one is
  // on its way to it.
  bool NoteStop();

 private:
  struct Entry {
    SignalInfo signal;
    Time due;
    unsigned receivers = 0;

    bool Has(Receiver receiver) const { return (receivers & Bit(receiver)) != 0; }
  };

  static unsigned Bit(Receiver receiver) { return 1U << static_cast<unsigned>(receiver); }
  void Add(const Receipt& receipt, Time now);
  bool HasEchoInGroup(const Entry& entry) const;

  std::deque<Entry> entries_;
};

}  // namespace stackpoll
