#include "record/launch/signal_ledger.h"

#include <algorithm>
#include <set>

namespace stackpoll {
namespace {

// From here on the kernel queues signals. Any lower signal is pending at most once, so receivers
// may count differently.
constexpr std::uint32_t kFirstQueuedSignal = 32;

// Not by the sender, since a script may run `kill` anew for each process.
bool AreAlike(const SignalInfo& a, const SignalInfo& b) {
  return a.ssi_signo == b.ssi_signo && (a.ssi_signo < kFirstQueuedSignal || a.ssi_ptr == b.ssi_ptr);
}

}  // namespace

void SignalLedger::Add(std::span<const Receipt> receipts, Time now) {
  std::erase_if(entries_, [&](const Entry& e) { return !e.Has(Receiver::kRelay) && e.due < now; });
  for (const Receiver receiver : {Receiver::kRelay, Receiver::kParent, Receiver::kRecorder}) {
    std::set<std::uint32_t> seen;
    for (const Receipt& receipt : receipts) {
      const std::uint32_t number = receipt.signal.ssi_signo;
      if (receipt.receiver != receiver) continue;
      if (number >= kFirstQueuedSignal || seen.insert(number).second) Add(receipt, now);
    }
  }
}

void SignalLedger::Add(const Receipt& receipt, Time now) {
  const std::uint32_t number = receipt.signal.ssi_signo;
  // As in the kernel, CONT and the stop signals cancel each other.
  if (receipt.receiver == Receiver::kRelay) {
    std::erase_if(entries_, [&](const Entry& entry) {
      const std::uint32_t other = entry.signal.ssi_signo;
      return number == SIGCONT ? IsStopSignal(other) : IsStopSignal(number) && other == SIGCONT;
    });
  }
  const auto match = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return !entry.Has(receipt.receiver) && AreAlike(entry.signal, receipt.signal);
  });
  Entry& entry = match != entries_.rend()
                     ? *match
                     : entries_.emplace_back(Entry{receipt.signal, now + kMemory});
  if (receipt.receiver == Receiver::kRelay) entry = {receipt.signal, now + kGrace, entry.receivers};
  entry.receivers |= Bit(receipt.receiver);
}

bool SignalLedger::HasEchoInGroup(const Entry& entry) const {
  return entry.signal.ssi_signo < kFirstQueuedSignal &&
         std::ranges::any_of(entries_, [&](const Entry& other) {
           return other.Has(Receiver::kRelay) && other.Has(Receiver::kParent) &&
                  AreAlike(other.signal, entry.signal) &&
                  other.signal.ssi_pid == entry.signal.ssi_pid && other.due >= entry.due &&
                  other.due <= entry.due + kEcho;
         });
}

std::vector<SignalLedger::Settled> SignalLedger::TakeSettled(Time now) {
  const auto is_due = [&](const Entry& e) { return e.Has(Receiver::kRelay) && e.due <= now; };
  std::vector<Settled> settled;
  for (const Entry& entry : entries_) {
    if (!is_due(entry)) continue;
    Reach reach = entry.Has(Receiver::kRecorder) ? Reach::kEachProcess : Reach::kGroup;
    if (!entry.Has(Receiver::kParent)) reach = Reach::kPid;
    if (reach == Reach::kPid && HasEchoInGroup(entry)) continue;
    settled.push_back({entry.signal, reach});
  }
  std::erase_if(entries_, is_due);
  return settled;
}

Time SignalLedger::next_due() const {
  Time due = Time::max();
  for (const Entry& entry : entries_) {
    if (entry.Has(Receiver::kRelay)) due = std::min(due, entry.due);
  }
  return due;
}

bool SignalLedger::NoteStop() {
  const auto continues = [](const Entry& entry) { return entry.signal.ssi_signo == SIGCONT; };
  std::erase_if(entries_, [&](const Entry& e) { return continues(e) && e.Has(Receiver::kParent); });
  return std::ranges::any_of(
      entries_, [&](const Entry& e) { return continues(e) && e.Has(Receiver::kRelay); });
}

}  // namespace stackpoll
