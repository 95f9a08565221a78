#include "record/launch/signal_ledger.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;

Receipt ReceiptOf(Receiver receiver, int number, int sender = 0) {
  Receipt receipt{receiver};
  receipt.signal.ssi_pid = static_cast<std::uint32_t>(sender);
  receipt.signal.ssi_signo = static_cast<std::uint32_t>(number);
  return receipt;
}

TEST(SignalLedger, PassesOnJustThoseThatCameToThePidAlone) {
  std::mt19937 random(1);
  const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 200; ++trial) {
    std::map<Time, std::vector<Receipt>> batches;
    std::map<int, int> to_pass;
    Time time = Time{} + 1h;
    for (int i = 0; i < 30; ++i, time += 1ms * (1 + below(150))) {
      const int number = std::array{SIGTERM, SIGUSR1, SIGRTMIN}[random() % 3];
      batches[time].push_back(ReceiptOf(Receiver::kRelay, number, i));
      const auto way = random() % 3;
      // A sender that goes from process to process gets to the parent a little sooner or later.
      const Time at_parent = way == 1 ? time : time - 40ms + 1us * below(80'000) + 1ns * i;
      if (way == 0) ++to_pass[number];
      if (way != 0) batches[at_parent].push_back(ReceiptOf(Receiver::kParent, number));
    }
    batches[time + 1h];
    SignalLedger ledger;
    std::map<int, int> passed;
    for (const auto& [now, receipts] : batches) {
      for (const auto& [signal, reach] : ledger.TakeSettled(now)) {
        if (reach == SignalLedger::Reach::kPid) ++passed[static_cast<int>(signal.ssi_signo)];
      }
      ledger.Add(receipts, now);
    }
    ASSERT_EQ(passed, to_pass) << trial;
  }
}

TEST(SignalLedger, OneSendersSignalsToThePidAndAtOnceToTheGroupAreOne) {
  const auto passed = [](int number, Duration gap, int second_sender) {
    SignalLedger ledger;
    ledger.Add(std::array{ReceiptOf(Receiver::kRelay, number, 7)}, Time{});
    ledger.Add(std::array{ReceiptOf(Receiver::kRelay, number, second_sender),
                          ReceiptOf(Receiver::kParent, number, second_sender)},
               Time{} + gap);
    return std::ranges::count(ledger.TakeSettled(Time{} + SignalLedger::kGrace),
                              SignalLedger::Reach::kPid, &SignalLedger::Settled::reach);
  };
  EXPECT_EQ(passed(SIGTERM, 2ms, 7), 0);
  EXPECT_EQ(passed(SIGTERM, 50ms, 7), 1);
  EXPECT_EQ(passed(SIGTERM, 2ms, 8), 1);
  EXPECT_EQ(passed(SIGRTMIN, 2ms, 7), 1);
}

TEST(SignalLedger, ASignalToTheParentAloneIsSoonForgotten) {
  SignalLedger ledger;
  ledger.Add(std::array{ReceiptOf(Receiver::kParent, SIGTERM)}, Time{});
  ledger.Add(std::array{ReceiptOf(Receiver::kRelay, SIGTERM)}, Time{} + 2s);
  EXPECT_EQ(ledger.TakeSettled(Time{} + 3s).at(0).reach, SignalLedger::Reach::kPid);
}

TEST(SignalLedger, ContinuingCancelsAStopThatIsOnItsWay) {
  SignalLedger ledger;
  ledger.Add(std::array{ReceiptOf(Receiver::kRelay, SIGTSTP)}, Time{});
  ledger.Add(std::array{ReceiptOf(Receiver::kRelay, SIGCONT)}, Time{} + 1ms);
  const std::vector<SignalLedger::Settled> settled = ledger.TakeSettled(Time{} + 1s);
  ASSERT_EQ(settled.size(), 1);
  EXPECT_EQ(settled[0].signal.ssi_signo, SIGCONT);
}

}  // namespace
}  // namespace stackpoll::test
