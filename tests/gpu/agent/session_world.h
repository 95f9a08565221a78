// A simulated target, gate, CUPTI and profiler for a Session, on a simulated clock. It fails the
// test at any action that would harm a real target.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "gpu/agent/session/session.h"

namespace stackpoll::test {

class SessionWorld : public agent::Actions {
 public:
  using Stage = agent::Session::Stage;
  static constexpr std::uint64_t kSecret = 42;

  explicit SessionWorld(bool launched = false) : session(*this, launched, kSecret) {}

  // In steps of a millisecond. Returns whether the condition came to hold.
  bool RunUntil(const std::function<bool()>& condition, Duration limit = std::chrono::minutes(1)) {
    for (const Time end = now + limit; now < end; now += std::chrono::milliseconds(1)) {
      for (int steps = 0;; ++steps) {
        if (condition()) return true;
        if (steps == 50) return ADD_FAILURE() << "it spins", false;
        if (StepOnce() > now) break;
      }
    }
    return false;
  }
  bool RunTo(Stage stage) {
    return RunUntil([&] { return session.stage() == stage; });
  }
  void RunFor(Duration time) {
    RunUntil([] { return false; }, time);
  }

  void Start(protocol::Level level = protocol::Level::kLines) {
    session.OnMessage(protocol::Start{kSecret, level});
  }

  // A thread submits work in a context that the gate does not know.
  void UseNewContext() {
    if (!watching_ || facts.gate.captures > 0) return;
    has_new_context_ = facts.gate.closed = true;
  }

  int Count(const std::string& action) const {
    return static_cast<int>(std::ranges::count(actions, action));
  }
  template <typename Type>
  std::vector<Type> Sent() const {
    std::vector<Type> found;
    for (const protocol::Message& message : sent_) {
      if (const auto* one = std::get_if<Type>(&message)) found.push_back(*one);
    }
    return found;
  }
  std::vector<protocol::ErrorCode> ErrorCodes() const {
    std::vector<protocol::ErrorCode> codes;
    for (const auto& problem : Sent<protocol::Problem>()) codes.push_back(problem.code);
    return codes;
  }

  // How the world is, which tests may change at any time.
  agent::Facts facts;
  bool launching = false;  // Threads launch all the time, so they close the gate and park at it.
  bool profiler_clears = true;
  bool cold = false;
  bool cold_marks_are_safe = true;
  bool cupti_is_running = false;
  bool has_marks = true;
  bool counters_denied = false;
  bool queue_busy = false;
  agent::Captures unseen_captures = agent::Captures::kNone;
  std::optional<std::int64_t> untimed_from_ns;
  std::string failing;  // The action that throws.

  // What has happened.
  agent::Session session;
  Time now = Time{} + std::chrono::hours(1);
  std::vector<std::string> actions;
  std::optional<agent::Queue> queue_at_start;
  Duration longest_hold{};
  bool subscribed = false;
  bool records_enabled = false;
  bool hung_up = false;

 private:
  struct Failure {};

  Time StepOnce() {
    agent::Gate::Status& gate = facts.gate;
    longest_hold = std::max(longest_hold, now - gate.parked_since.value_or(now));
    if (launching && !context_known_) UseNewContext();
    context_known_ |= has_new_context_;
    if (closing_ && gate.in_flight == 0) gate.closed = true;
    if (launching && gate.closed && gate.captures == 0 && !gate.parked_since) {
      gate.parked = 1;
      gate.parked_since = now;
    }
    if (launching && !gate.closed) gate.expecting_warm_up = false;
    if (to_clear_ && profiler_clears) {
      session.OnMessage(protocol::Clear{*std::exchange(to_clear_, std::nullopt)});
    }
    agent::Facts given = facts;
    given.tracing_must_end &= records_enabled;
    try {
      return session.Step(now, given);
    } catch (const Failure&) {
      session.OnFailure({protocol::ErrorCode::kTracingFailed});
      return now;
    }
  }

  void Do(const std::string& action) {
    actions.push_back(action);
    if (action == failing) throw Failure{};
  }
  void DoBehindGate(const std::string& action) {
    EXPECT_TRUE(facts.gate.closed && facts.gate.drained()) << action;
    EXPECT_FALSE(to_clear_) << action << " while uncounted calls may be in flight";
    Do(action);
  }
  void RuinCaptures(const std::string& action) {
    EXPECT_EQ(unseen_captures, agent::Captures::kNone) << action;
    DoBehindGate(action);
  }
  void OpenGate() {
    EXPECT_FALSE(marked_) << "a mark's context could be destroyed";
    facts.gate.closed = closing_ = false;
    facts.gate.parked = 0;
    facts.gate.parked_since.reset();
  }

  void Send(const protocol::Message& message) override {
    EXPECT_TRUE(Sent<protocol::Stopped>().empty()) << "that is the last message";
    if (const auto* armed = std::get_if<protocol::Armed>(&message)) to_clear_ = armed->attempt;
    sent_.push_back(message);
  }
  void HangUp() override { hung_up = true; }
  void Move(agent::GateMove move) override {
    using enum agent::GateMove;
    if (move == kIgnoreNewContexts || move == kDisarm) watching_ = has_new_context_ = false;
    if (move == kDisarm || (move == kOpen && !has_new_context_)) OpenGate();
    if (move == kPassParkedCalls) Do("pass");
    facts.gate.closed |= move == kClose;
    closing_ |= move == kCloseAfterCurrentCalls;
  }
  std::optional<protocol::Cold> Load(const protocol::Start& /*start*/) override {
    Do("load");
    return cold ? std::optional{protocol::Cold{}} : std::nullopt;
  }
  void Answer(const protocol::Message& /*message*/) override { Do("answer"); }
  bool MarkPrimaryContexts() override { return marked_ = cold_marks_are_safe; }
  bool MarkNewContexts() override {
    RuinCaptures("mark");
    return marked_ = has_marks;
  }
  void MarkSampledContexts() override {
    EXPECT_EQ(facts.gate.captures, 0);
    DoBehindGate("mark");
    marked_ = true;
  }
  bool AreMarksReached() override {
    EXPECT_TRUE(marked_);
    return !queue_busy;
  }
  void DropMarks() override { marked_ = false; }
  bool StartCupti() override {
    EXPECT_FALSE(subscribed || marked_);
    Do("start cupti");
    return !cupti_is_running;
  }
  void Subscribe() override {
    EXPECT_FALSE(subscribed || marked_);
    Do("subscribe");
    subscribed = true;
  }
  void WatchCalls() override { Do("watch"); }
  void ArmGate(Time /*quiet_until*/, bool /*forget_captures*/) override {
    Do("arm");
    watching_ = true;
    context_known_ = false;
  }
  void TakeNewContexts() override {
    has_new_context_ = false;
    DoBehindGate("take");
  }
  agent::Captures LookForCaptures() override {
    DoBehindGate("look");
    return unseen_captures;
  }
  void StartTracing(agent::Queue queue) override {
    EXPECT_FALSE(facts.tracing || facts.sampling);
    EXPECT_FALSE(queue == agent::Queue::kEmpty && queue_busy);
    DoBehindGate("trace");
    facts.tracing = records_enabled = true;
    queue_at_start = queue;
  }
  void StartContexts(bool sample) override {
    EXPECT_TRUE(facts.tracing);
    facts.gate.expecting_warm_up = true;
    if (!sample) return DoBehindGate("start");
    EXPECT_FALSE(queue_busy);
    RuinCaptures("sample");
    facts.sampling |= !counters_denied;
  }
  void SkipNewContexts() override {
    has_new_context_ = false;
    Do("skip");
  }
  void Collect() override { Do("collect"); }
  void BeginStop() override {}
  void CheckRecordOwner() override { DoBehindGate("check owner"); }
  void StopSampling() override {
    EXPECT_FALSE(queue_busy);
    DoBehindGate("stop sampling");
    facts.sampling = false;
  }
  void IgnoreFunctions() override { Do("ignore functions"); }
  void DisableTracing() override {
    if (std::exchange(records_enabled, false)) Do("stop tracing");
  }
  void IgnoreResources() override { Do("ignore resources"); }
  std::optional<std::int64_t> CollectAll() override {
    EXPECT_FALSE(facts.gate.closed);
    Do("collect all");
    return untimed_from_ns;
  }
  void Unsubscribe() override {
    EXPECT_FALSE(facts.sampling || facts.gate.closed);
    Do("unsubscribe");
    subscribed = records_enabled = false;
  }

  std::vector<protocol::Message> sent_;
  std::optional<std::uint32_t> to_clear_;
  bool watching_ = false;
  bool context_known_ = false;
  bool has_new_context_ = false;
  bool closing_ = false;
  bool marked_ = false;
};

}  // namespace stackpoll::test
