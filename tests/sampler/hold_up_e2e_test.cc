// Snapshots are unwound in order, so one that waits for a thread holds up all later ones.
#include <csignal>

#include "sampler/sampler.h"
#include "sampler/thread_table.h"
#include "tests/support/end_to_end.h"

namespace stackpoll::test {
namespace {

// Begins every instant, and finishes none.
class StuckEngine final : public Engine {
 public:
  std::string_view name() const override { return "stuck"; }
  bool Begin(Time /*due*/) override { return true; }
  void BeginSnapshot() override {}
  int fd() const override { return -1; }
  Time deadline() const override { return Time::max(); }
  void Advance(Time /*horizon*/) override {}
  std::optional<Snapshot> TakeFinished() override { return std::nullopt; }
  void Rest() override {}
  bool holds_threads() const override { return false; }
  void Abandon() override {}
};

class SilentProbe final : public Capture {
 public:
  Status Poll() override { return Status::kWaiting; }
  std::optional<ThreadSnapshot> Take(ThreadWatch& /*watch*/, const MemoryMap& /*map*/) override {
    return std::nullopt;
  }
  bool stops_thread() const override { return false; }
};

using HoldUps = EndToEnd;

TEST_F(HoldUps, DoNotKeepANewProgramsCodeAndCommandFromBeingRead) {
  const auto target = StartTarget(
      {"/bin/sh", "-c", "trap 'exec \"$0\" blocked' USR1; echo ready; while :; do sleep 0.01; done",
       Built("tests/shares")});
  Job job({target->pid()});
  const AddressSpace& space = job.roots().front()->space;
  Sampler sampler(job, std::make_unique<StuckEngine>());
  sampler.Start({}, Clock::now(), [](const InstantSample&) {});
  target->Signal(SIGUSR1);
  EXPECT_TRUE(Eventually([&] {
    return space.current()->FindModule([](std::string_view name) { return name == "shares"; }) !=
               nullptr &&
           space.last_command().ends_with("shares blocked");
  }));
  target->Terminate();
  sampler.Join();
  EXPECT_THAT(space.last_command(), testing::EndsWith("shares blocked"));
}

TEST_F(HoldUps, EndWhenTheThreadOfASilentProbeIsFoundAsleep) {
  const auto target = StartTarget({"shares", "three-to-one"});
  Job job({target->pid()});
  ThreadTable table(job);
  const Time before = Clock::now();
  const ThreadTable::CapturePolicy policy{
      .without_stop = [](ThreadWatch&) { return std::make_unique<SilentProbe>(); }};
  table.ForEachThread([&](ThreadWatch& watch) {
    const auto open = std::make_shared<Snapshot>(Snapshot{.time = Clock::now()});
    table.Enqueue(open);
    return table.CaptureThread(watch, open, policy);
  });
  ASSERT_FALSE(table.TakeFinished());

  const auto asleep = std::make_shared<const StackCopy>();
  const auto note_asleep = [&](Time time) {
    table.ForEachThread([&](ThreadWatch& watch) {
      table.NoteAsleep(watch, asleep, time);
      return true;
    });
  };
  note_asleep(before);
  ASSERT_FALSE(table.TakeFinished()) << "it may have woken since";
  note_asleep(Clock::now());
  const Snapshot snapshot = table.TakeFinished().value_or(Snapshot{});
  ASSERT_EQ(snapshot.threads.size(), 1);
  EXPECT_EQ(snapshot.threads[0].stack, asleep);
  EXPECT_TRUE(snapshot.threads[0].uncertain);
  EXPECT_FALSE(table.capturing());
}

}  // namespace
}  // namespace stackpoll::test
