#include <gmock/gmock.h>

#include <random>
#include <set>

#include "tests/gpu/agent/session_world.h"

namespace stackpoll::test {
namespace {

using namespace std::chrono_literals;
using agent::Captures;
using agent::Queue;
using protocol::ErrorCode;
using protocol::Level;
using testing::ElementsAre;
using testing::IsEmpty;
using Stage = SessionWorld::Stage;

class AgentSession : public testing::Test {
 protected:
  void Begin(Level level = Level::kLines) {
    world_.launching = true;
    world_.Start(level);
  }
  void BeginAndStart(Level level = Level::kLines) {
    Begin(level);
    ASSERT_TRUE(world_.RunUntil([&] { return facts_.tracing; }));
    world_.RunFor(10ms);
  }
  void Stop() { world_.session.OnMessage(protocol::Stop{}); }
  void ExpectCleanEnd() {
    ASSERT_TRUE(world_.RunTo(Stage::kEnded));
    EXPECT_FALSE(world_.subscribed || facts_.sampling || facts_.gate.closed);
    EXPECT_TRUE(world_.hung_up);
    ASSERT_EQ(world_.Sent<protocol::Stopped>().size(), 1);
  }
  void StopAndExpectCleanEnd() {
    Stop();
    ExpectCleanEnd();
  }
  protocol::Stopped Stopped() const { return world_.Sent<protocol::Stopped>().at(0); }
  std::vector<std::string> Switches() const {
    std::vector<std::string> actions = world_.actions;
    std::erase(actions, "collect");
    return actions;
  }

  SessionWorld world_;
  agent::Facts& facts_ = world_.facts;
};

TEST_F(AgentSession, SwitchesCuptiInTheSafeOrder) {
  BeginAndStart();
  world_.RunFor(1s);
  EXPECT_EQ(world_.Count("collect"), 10);
  StopAndExpectCleanEnd();
  EXPECT_THAT(Switches(), ElementsAre("load", "subscribe", "watch", "arm", "take", "look", "mark",
                                      "trace", "sample", "mark", "stop sampling", "check owner",
                                      "stop tracing", "collect all", "unsubscribe"));
  EXPECT_EQ(world_.queue_at_start, Queue::kEmpty);
  EXPECT_THAT(world_.ErrorCodes(), IsEmpty());
  EXPECT_FALSE(Stopped().work_unfinished || Stopped().lingering);
}

TEST_F(AgentSession, EndsPcSamplingAloneBehindTheGateAndTracesOn) {
  BeginAndStart();
  world_.actions.clear();
  world_.session.OnMessage(protocol::EndSampling{});
  world_.RunFor(1s);
  EXPECT_THAT(Switches(),
              ElementsAre("mark", "stop sampling", "ignore functions", "ignore resources"));
  EXPECT_TRUE(world_.records_enabled && !facts_.gate.closed);
  StopAndExpectCleanEnd();
  EXPECT_EQ(world_.Count("stop sampling"), 1);
}

TEST_F(AgentSession, SamplesOnIfALongKernelKeepsItFromSwitching) {
  BeginAndStart();
  world_.queue_busy = true;
  world_.session.OnMessage(protocol::EndSampling{});
  world_.RunFor(10s);
  EXPECT_TRUE(facts_.sampling && !facts_.gate.closed);
  EXPECT_LT(world_.longest_hold, 300ms);
  world_.queue_busy = false;
  StopAndExpectCleanEnd();
}

TEST_F(AgentSession, LoadsNothingForAWrongAnswer) {
  world_.session.OnMessage(protocol::Start{.answer = 1});
  world_.session.OnMessage(protocol::Identify{});
  ExpectCleanEnd();
  EXPECT_THAT(world_.actions, IsEmpty());
}

TEST_F(AgentSession, EndsIfNoAnswerComes) {
  const Time began = world_.now;
  ExpectCleanEnd();
  EXPECT_EQ(world_.now - began, 5s);
  EXPECT_EQ(world_.Sent<protocol::Challenge>().size(), 1);
  EXPECT_THAT(world_.actions, IsEmpty());
}

TEST_F(AgentSession, AnswersQuestionsAndHangsUpOnASecondStart) {
  BeginAndStart();
  world_.session.OnMessage(protocol::Identify{});
  EXPECT_EQ(world_.Count("answer"), 1);
  world_.Start();
  EXPECT_TRUE(world_.hung_up);
  ExpectCleanEnd();
}

TEST(AgentSessionFailure, OfAnyActionIsReportedAndUndone) {
  for (const char* action : {"load", "subscribe", "watch", "take", "look", "trace", "sample"}) {
    SCOPED_TRACE(action);
    SessionWorld world;
    world.launching = true;
    world.failing = action;
    world.Start();
    ASSERT_TRUE(world.RunTo(Stage::kEnded));
    EXPECT_THAT(world.ErrorCodes(), ElementsAre(ErrorCode::kTracingFailed));
    EXPECT_FALSE(world.subscribed || world.facts.gate.closed);
  }
}

TEST(AgentSessionLaunched, NeedsNoProofAndNoLookForCaptures) {
  SessionWorld world(true);
  world.launching = true;
  world.Start();
  ASSERT_TRUE(world.RunUntil([&] { return world.facts.sampling; }));
  EXPECT_THAT(world.Sent<protocol::Armed>(), IsEmpty());
  EXPECT_EQ(world.Count("look"), 0);
}

TEST_F(AgentSession, SubscribesColdOnlyWhenTold) {
  world_.cold = world_.queue_busy = true;
  Begin();
  world_.RunFor(1s);
  world_.session.OnMessage(protocol::Mark{7});
  world_.RunFor(1s);
  ASSERT_EQ(world_.Sent<protocol::Marked>().size(), 1);
  world_.queue_busy = false;
  world_.RunFor(1s);
  EXPECT_TRUE(world_.Sent<protocol::Marked>().at(1).reached);
  EXPECT_EQ(world_.Sent<protocol::Marked>().at(1).number, 7);
  EXPECT_EQ(world_.Count("start cupti"), 0);
  world_.session.OnMessage(protocol::StartCupti{});
  world_.RunFor(1s);
  EXPECT_EQ(world_.Sent<protocol::CuptiStarted>().size(), 1);
  EXPECT_FALSE(world_.subscribed);
  world_.session.OnMessage(protocol::Subscribe{});
  EXPECT_TRUE(world_.RunUntil([&] { return facts_.sampling; }));
}

TEST_F(AgentSession, SubscribesUnderTheFirstHoldIfThatStartedNothing) {
  world_.cold = world_.cupti_is_running = true;
  Begin();
  world_.RunFor(1s);
  world_.session.OnMessage(protocol::StartCupti{});
  EXPECT_TRUE(world_.RunUntil([&] { return facts_.sampling; }));
  EXPECT_EQ(world_.Sent<protocol::CuptiStarted>().size(), 1);
}

TEST_F(AgentSession, RefusesAColdMarkThatIsNotSafe) {
  world_.cold = true;
  world_.cold_marks_are_safe = false;
  Begin();
  world_.RunFor(1s);
  world_.session.OnMessage(protocol::Mark{1});
  world_.RunFor(1s);
  EXPECT_EQ(world_.Sent<protocol::MarkRefused>().size(), 1);
  EXPECT_THAT(world_.Sent<protocol::Marked>(), IsEmpty());
  StopAndExpectCleanEnd();
  EXPECT_EQ(world_.Count("subscribe"), 0);
}

TEST_F(AgentSession, WaitsForACaptureThatSoonEnds) {
  world_.unseen_captures = Captures::kOpen;
  Begin();
  world_.RunFor(250ms);
  EXPECT_FALSE(facts_.tracing);
  world_.unseen_captures = Captures::kNone;
  EXPECT_TRUE(world_.RunUntil([&] { return facts_.sampling; }));
  EXPECT_THAT(world_.ErrorCodes(), IsEmpty());
}

TEST(AgentSessionCaptures, ThatMayBeOpenLeaveTracingAlone) {
  for (const auto& [captures, code] : {std::pair{Captures::kOpen, ErrorCode::kCaptureOpen},
                                       {Captures::kUnknown, ErrorCode::kCapturesUnknown},
                                       {Captures::kUnwatched, ErrorCode::kCuptiUsedBefore}}) {
    for (const Level level : {Level::kLines, Level::kKernels}) {
      SessionWorld world;
      world.launching = true;
      world.unseen_captures = captures;
      world.Start(level);
      world.RunFor(1s);
      world.session.OnHangUp();
      ASSERT_TRUE(world.RunTo(Stage::kEnded));
      EXPECT_EQ(world.queue_at_start, Queue::kUnknown);
      EXPECT_EQ(world.Count("mark") + world.Count("sample"), 0);
      EXPECT_EQ(world.ErrorCodes(), std::vector<ErrorCode>(level == Level::kLines ? 1 : 0, code));
    }
  }
}

TEST_F(AgentSession, SaysSoIfAKnownCaptureKeptItFromStarting) {
  facts_.gate.captures = 1;
  Begin();
  world_.RunFor(3s);
  StopAndExpectCleanEnd();
  EXPECT_THAT(world_.ErrorCodes(), ElementsAre(ErrorCode::kCaptureNeverEnded));
}

TEST_F(AgentSession, OnlyTracesWithADriverThatHasNoMarks) {
  world_.has_marks = false;
  BeginAndStart();
  EXPECT_EQ(world_.queue_at_start, Queue::kUnknown);
  EXPECT_THAT(world_.ErrorCodes(), ElementsAre(ErrorCode::kSamplingFailed));
  EXPECT_FALSE(facts_.sampling);
}

TEST_F(AgentSession, GivesUpAfterSixAttemptsAtACallThatNeverEnds) {
  facts_.gate.in_flight = 1;
  Begin();
  ExpectCleanEnd();
  EXPECT_EQ(world_.Count("arm"), 6);
  EXPECT_EQ(world_.Count("pass"), 6);
  EXPECT_EQ(world_.longest_hold, 2s);
  EXPECT_THAT(world_.ErrorCodes(), ElementsAre(ErrorCode::kGateTimedOut));
}

TEST_F(AgentSession, StartsNothingUntilTheProfilerClearsThatVeryAttempt) {
  world_.profiler_clears = false;
  Begin();
  ASSERT_TRUE(world_.RunUntil([&] { return world_.Count("arm") == 2; }));
  EXPECT_EQ(world_.longest_hold, 500ms);
  world_.session.OnMessage(protocol::Clear{0});
  world_.RunFor(200ms);
  EXPECT_FALSE(facts_.tracing);
  world_.profiler_clears = true;
  EXPECT_TRUE(world_.RunUntil([&] { return facts_.sampling; }));
}

TEST_F(AgentSession, LinesWaitForAnEmptyQueueWithTheHostSampledMeanwhile) {
  world_.queue_busy = true;
  Begin();
  ASSERT_TRUE(world_.RunTo(Stage::kResting));
  world_.RunFor(10ms);
  EXPECT_FALSE(facts_.tracing || world_.Sent<protocol::Busy>().back().busy);
  world_.queue_busy = false;
  EXPECT_TRUE(world_.RunUntil([&] { return facts_.sampling; }));
}

TEST_F(AgentSession, TracingAloneStartsBehindWorkAndStopsWithACallInFlight) {
  world_.queue_busy = true;
  BeginAndStart(Level::kKernels);
  EXPECT_EQ(world_.queue_at_start, Queue::kBusy);
  facts_.gate.in_flight = 1;
  StopAndExpectCleanEnd();
  EXPECT_FALSE(Stopped().lingering);
}

TEST_F(AgentSession, StartsNothingOnceAParkedThreadHasOpenedTheGate) {
  world_.queue_busy = true;
  Begin(Level::kKernels);
  ASSERT_TRUE(world_.RunTo(Stage::kAwaitingQueueToStart));
  facts_.gate = {};
  ASSERT_TRUE(world_.RunTo(Stage::kResting));
  EXPECT_FALSE(facts_.tracing);
}

TEST_F(AgentSession, AFurtherContextIsSampledOrElseSkipped) {
  BeginAndStart();
  world_.UseNewContext();
  world_.RunFor(100ms);
  EXPECT_EQ(world_.Count("sample"), 2);
  facts_.gate.in_flight = 1;
  world_.UseNewContext();
  world_.RunFor(1s);
  EXPECT_EQ(world_.Count("skip"), 1);
  EXPECT_EQ(world_.Count("trace"), 1);
  EXPECT_FALSE(facts_.gate.closed);
  EXPECT_THAT(world_.ErrorCodes(), ElementsAre(ErrorCode::kSamplingFailed));
}

TEST_F(AgentSession, IsBusyDuringTheFirstLaunchForASecondAtMost) {
  BeginAndStart();
  facts_.gate.warming_up = 1;
  facts_.gate.warming_up_since = world_.now;
  world_.RunFor(900ms);
  EXPECT_TRUE(world_.Sent<protocol::Busy>().back().busy);
  world_.RunFor(900ms);
  EXPECT_FALSE(world_.Sent<protocol::Busy>().back().busy);
  EXPECT_EQ(world_.Count("collect"), 0);
  EXPECT_THAT(world_.ErrorCodes(), ElementsAre(ErrorCode::kFirstLaunchLong));
}

TEST_F(AgentSession, WaitsBrieflyForAFirstLaunchThatNeverComes) {
  Begin();
  ASSERT_TRUE(world_.RunUntil([&] { return facts_.sampling; }));
  world_.launching = false;
  const Time began = world_.now;
  StopAndExpectCleanEnd();
  EXPECT_EQ(world_.now - began, 200ms);
  EXPECT_EQ(world_.Count("ignore resources"), 1);
}

TEST(AgentSessionStop, LingersUntilItIsSafe) {
  using Hindrance = void (*)(SessionWorld&, bool);
  for (const Hindrance hinder : std::initializer_list<Hindrance>{
           [](SessionWorld&world, bool on) { world.facts.gate.captures = on ? 1 : 0; },
           [](SessionWorld&world, bool on) { world.facts.gate.in_flight = on ? 1 : 0; },
           [](SessionWorld&world, bool on) { world.queue_busy = on; }}) {
    SessionWorld world;
    world.launching = true;
    world.Start();
    world.RunFor(100ms);
    hinder(world, true);
    world.session.OnHangUp();
    ASSERT_TRUE(world.RunTo(Stage::kLingering));
    EXPECT_TRUE(world.Sent<protocol::Stopped>().at(0).lingering);
    world.longest_hold = {};
    world.RunFor(10s);
    EXPECT_LE(world.longest_hold, 105ms);
    EXPECT_GT(world.Count("collect"), 10);
    EXPECT_TRUE(world.facts.sampling);
    hinder(world, false);
    ASSERT_TRUE(world.RunTo(Stage::kEnded));
    EXPECT_FALSE(world.facts.sampling || world.subscribed);
  }
}

TEST_F(AgentSession, LeavesCuptiOnIfTheProcessExitsWhileItLingers) {
  BeginAndStart();
  world_.queue_busy = true;
  world_.session.OnProcessExit();
  ASSERT_TRUE(world_.RunTo(Stage::kEnded));
  EXPECT_TRUE(world_.subscribed && facts_.sampling);
  EXPECT_FALSE(facts_.gate.closed);
}

TEST_F(AgentSession, AnObstacleEndsItEarlyAndTheRestIsUnknown) {
  BeginAndStart();
  facts_.error = ErrorCode::kEntriesMissing;
  ExpectCleanEnd();
  EXPECT_THAT(world_.ErrorCodes(), ElementsAre(ErrorCode::kEntriesMissing));
  EXPECT_TRUE(Stopped().work_unfinished);
}

TEST_F(AgentSession, TracingCanEndAheadOfSampling) {
  BeginAndStart();
  world_.queue_busy = facts_.tracing_must_end = true;
  facts_.gate.in_flight = 1;
  facts_.error = ErrorCode::kBuffersHeld;
  world_.RunFor(105ms);
  EXPECT_FALSE(world_.records_enabled);
  EXPECT_TRUE(facts_.sampling);
}

TEST_F(AgentSession, AndDoesSoWhileItLingers) {
  BeginAndStart();
  world_.queue_busy = true;
  Stop();
  ASSERT_TRUE(world_.RunTo(Stage::kLingering));
  EXPECT_TRUE(world_.records_enabled);
  facts_.tracing_must_end = true;
  world_.RunFor(10ms);
  EXPECT_FALSE(world_.records_enabled || facts_.gate.closed);
  EXPECT_EQ(world_.session.stage(), Stage::kLingering);
}

TEST_F(AgentSession, GivesOpenRecordsAndTheSocketTheirTimeAndNoMore) {
  BeginAndStart();
  facts_.open_records = facts_.unsent = true;
  world_.untimed_from_ns = 5;
  const Time began = world_.now;
  StopAndExpectCleanEnd();
  EXPECT_EQ(world_.now - began, 3s);
  EXPECT_TRUE(Stopped().work_unfinished);
  EXPECT_EQ(Stopped().time_ns, 5);
}

// What threads can change. Behind a closed gate they can only end calls, and the GPU its work.
void Disturb(SessionWorld& world, std::mt19937& random) {
  agent::Gate::Status& gate = world.facts.gate;
  const bool free = !gate.closed || gate.captures > 0;
  const bool on = free && random() % 3 == 0;
  switch (random() % 13) {
    case 0:
    case 1:
      gate.in_flight = on ? 1 : 0;
      break;
    case 2:
    case 3:
      world.queue_busy = on;
      break;
    case 4:
      gate.captures = on && world.subscribed ? 1 : 0;
      break;
    case 5:
      if (world.unseen_captures == Captures::kOpen) world.unseen_captures = Captures::kNone;
      break;
    case 6:
      return world.UseNewContext();
    case 7:
      return world.session.OnMessage(protocol::Mark{1});
    case 8:
      if (world.Count("start cupti") == 0) return world.session.OnMessage(protocol::StartCupti{});
      return world.session.OnMessage(protocol::Subscribe{});
    case 9:
      world.launching = random() % 4 != 0;
      break;
    case 10:
      world.facts.open_records = on;
      break;
    case 11:
      return world.session.OnMessage(protocol::EndSampling{});
    default:
      if (random() % 8 == 0) world.facts.error = ErrorCode::kBuffersHeld;
      world.facts.tracing_must_end = world.facts.error.has_value();
  }
}

TEST(AgentSessionProperty, NoOrderOfEventsHarmsTheTargetOrKeepsItFromEnding) {
  std::set<Stage> stages;
  for (unsigned seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const bool launched = random() % 4 == 0;
    SessionWorld world(launched);
    world.launching = true;
    world.cold = !launched && random() % 3 == 0;
    world.has_marks = random() % 8 != 0;
    world.counters_denied = random() % 8 == 0;
    if (!launched && random() % 2 == 0)
      world.unseen_captures = Captures{static_cast<int>(random() % 4)};
    world.Start(random() % 4 == 0 ? Level::kKernels : Level::kLines);
    const auto note_stage = [&] {
      stages.insert(world.session.stage());
      return world.session.stage() == Stage::kEnded;
    };
    const auto stop_at = random() % 30;
    for (unsigned event = 0; event < 30; ++event) {
      if (event == stop_at) world.session.OnHangUp();
      Disturb(world, random);
      world.RunUntil(note_stage, 1ms * (1U << (random() % 11)));
    }
    world.facts.gate.in_flight = world.facts.gate.captures = 0;
    world.queue_busy = false;
    ASSERT_TRUE(world.RunUntil(note_stage));
    EXPECT_FALSE(world.subscribed || world.facts.sampling || world.facts.gate.closed);
    EXPECT_EQ(world.Sent<protocol::Stopped>().size(), 1);
    EXPECT_LE(world.longest_hold, 2010ms);
  }
  EXPECT_EQ(stages.size(), static_cast<std::size_t>(Stage::kEnded) + 1) << "each was met";
}

}  // namespace
}  // namespace stackpoll::test
