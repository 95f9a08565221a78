#include "gpu/agent/gate/gate.h"

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "gpu/agent/gate/head_start.h"
#include "gpu/agent/gate/range_switch.h"
#include "tests/support/eventually.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;
using agent::Gate;

TEST(Gate, NoCallIsInsideOnceItHasDrained) {
  Gate gate(1h);
  gate.Arm([] {});
  std::atomic<int> inside = 0;
  std::atomic<int> calls = 0;
  std::vector<std::jthread> threads;
  threads.reserve(5);
  for (int i = 0; i < 5; ++i) {
    threads.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const Gate::Ticket ticket = gate.Enter(nullptr, false);
        ++inside, ++calls;
        std::this_thread::yield();
        --inside;
        gate.Leave(ticket);
      }
    });
  }
  for (int cycle = 0; cycle < 100; ++cycle) {
    gate.CloseAfterCurrentCalls();
    EXPECT_TRUE(Eventually([&] {
      const Gate::Status status = gate.status();
      return status.closed && status.drained();
    }));
    const int before = calls;
    std::this_thread::sleep_for(200us);
    EXPECT_EQ(inside, 0);
    EXPECT_EQ(calls, before);
    gate.Open();
    EXPECT_TRUE(Eventually([&] { return calls > before; }));
  }
}

TEST(Gate, AParkedThreadLetsItselfThroughIfTheAgentIsStuck) {
  Gate gate(50ms);
  int notified = 0;
  gate.Arm([&] { ++notified; });
  const Time start = Clock::now();
  gate.Leave(gate.Enter(&gate, true));
  EXPECT_GE(Clock::now() - start, 50ms);
  EXPECT_GT(notified, 0);
  EXPECT_FALSE(gate.status().closed);
}

TEST(Gate, StaysOpenWhileItListensForCaptures) {
  Gate gate(1h);
  gate.Arm([] {}, Clock::now() + 1h);
  gate.Leave(gate.Enter(&gate, true));
  EXPECT_FALSE(gate.status().closed);
  EXPECT_TRUE(gate.TakeNewContexts().empty());
}

TEST(Gate, NobodyParksWhileALongCallFinishes) {
  Gate gate(1h);
  gate.Arm([] {});
  const Gate::Ticket long_call = gate.Enter(nullptr, false);
  gate.CloseAfterCurrentCalls();
  gate.Leave(gate.Enter(nullptr, false));
  EXPECT_FALSE(gate.status().closed);
  gate.Leave(long_call);
  EXPECT_TRUE(gate.status().closed);
}

TEST(Gate, AParkedCallCanPassAloneAndIsWaitedFor) {
  Gate gate(1h);
  gate.Arm([] {});
  std::atomic<int> calls = 0;
  const std::jthread thread([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Gate::Ticket ticket = gate.Enter(&gate, true);
      ++calls;
      gate.Leave(ticket);
    }
  });
  for (int pass = 1; pass <= 100; ++pass) {
    EXPECT_TRUE(Eventually([&] { return gate.status().parked == 1; }));
    gate.PassParkedCalls();
    EXPECT_TRUE(Eventually([&] { return gate.status().drained(); }));
    EXPECT_EQ(calls, pass);
    EXPECT_TRUE(gate.status().closed);
  }
  gate.Disarm();
}

TEST(Gate, ACaptureRunsToItsEnd) {
  Gate gate(1h);
  gate.Arm([] {});
  gate.NoteCapture({.id = 1});
  gate.CloseAfterCurrentCalls();
  gate.Leave(gate.Enter(&gate, true));
  EXPECT_FALSE(gate.status().drained());
  gate.EndCapture({.id = 1});
  EXPECT_TRUE(gate.status().drained());
}

TEST(OpenCaptures, EachCountsOnceUntilItsOwnEnd) {
  const std::array<char, 4> streams{};
  const auto in = [&](std::size_t stream, std::optional<std::uint64_t> id) {
    return agent::Capture{&streams.at(stream), id};
  };
  agent::OpenCaptures captures;
  captures.Add(in(0, 1));
  captures.Add(in(1, 1));
  captures.Add(in(2, 2));
  EXPECT_EQ(captures.count(), 2);
  captures.Remove(in(3, 3));
  captures.Remove(in(3, std::nullopt));
  EXPECT_EQ(captures.count(), 2) << "one that was never seen, and none at all";
  captures.Remove(in(1, 1));
  EXPECT_EQ(captures.count(), 1) << "by its id";
  captures.Remove(in(2, std::nullopt));
  EXPECT_EQ(captures.count(), 0) << "a ruined one, by its stream";
}

TEST(Gate, ACaptureIsKnownInTheNextAttemptToo) {
  Gate gate(1h);
  gate.NoteCapture({.id = 1});
  gate.Arm([] {});
  EXPECT_FALSE(gate.status().drained());
  gate.ForgetCaptures();
  EXPECT_TRUE(gate.status().drained());
}

TEST(Gate, ACallOfAnEarlierEpochIsNotCountedOut) {
  Gate gate(1h);
  gate.Arm([] {});
  const Gate::Ticket old = gate.Enter(nullptr, false);
  gate.Arm([] {});
  gate.Enter(nullptr, false);
  gate.Leave(old);
  EXPECT_EQ(gate.status().in_flight, 1);
}

TEST(Gate, TheWarmUpIsTheNextLaunchAlone) {
  Gate gate(1h);
  gate.Arm([] {});
  gate.ExpectWarmUp();
  EXPECT_FALSE(gate.Enter(nullptr, false).warms_up);
  const Gate::Ticket first = gate.Enter(nullptr, true);
  EXPECT_EQ(gate.status().warming_up, 1);
  gate.Leave(first);
  gate.Enter(nullptr, true);
  EXPECT_EQ(gate.status().warming_up, 0);
}

// What threads write inside is unguarded but for the gate, so TSan sees if it lets one through.
TEST(Gate, OrdersTheAgentsWorkWithEveryCallThroughManySessions) {
  constexpr std::size_t kThreads = 4;
  Gate gate(1h);
  std::array<int, kThreads> calls{};
  gate.Arm([] {});
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int& count : calls) {
    threads.emplace_back([&gate, own = &count](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const Gate::Ticket ticket = gate.Enter(own, true);
        ++*own;
        gate.Leave(ticket);
      }
    });
  }
  std::size_t started = 0;
  for (std::size_t session = 1; session <= 50; ++session) {
    while (started < session * kThreads) {
      EXPECT_TRUE(Eventually([&] { return gate.status().closed && gate.status().drained(); }));
      calls.fill(0);
      const std::vector<void*> contexts = gate.TakeNewContexts();
      started += contexts.size();
      gate.ExpectWarmUp();
      gate.Open();
    }
    gate.CloseAfterCurrentCalls();
    EXPECT_TRUE(Eventually([&] { return gate.status().parked == kThreads; }));
    calls.fill(0);
    gate.Arm([] {});
    gate.Open();
  }
  gate.Disarm();
  EXPECT_EQ(started, 50 * kThreads);
}

TEST(HeadStart, AlwaysGoesToTheThreadThatAskedFirst) {
  agent::HeadStart head_start;
  for (int attach = 0; attach < 2; ++attach) {
    EXPECT_EQ(head_start.DelayFor(7), Duration{});
    EXPECT_EQ(head_start.DelayFor(8), agent::HeadStart::kLength);
  }
}

TEST(RangeSwitch, HoldsTheCallerUntilItIsAnsweredOrItsLimit) {
  agent::Mailbox mailbox;
  mailbox.SetOpen(true);
  agent::RangeSwitch range(mailbox);
  range.Switch(true);
  EXPECT_TRUE(mailbox.Take().empty()) << "not armed";

  range.Arm([] {});
  std::jthread caller([&] { range.Switch(true); });
  std::vector<protocol::Message> mail;
  ASSERT_TRUE(Eventually([&] { return !(mail = mailbox.Take()).empty(); }));
  range.Acknowledge(std::get<protocol::Range>(mail[0]).number);
  caller.join();

  const Time start = Clock::now();
  range.Switch(false);
  EXPECT_GE(Clock::now() - start, 100ms);
  range.Switch(false);
  range.Switch(true);
  EXPECT_EQ(mailbox.Take().size(), 2) << "one for each change";
}

}  // namespace
}  // namespace stackpoll::test
