#include "tests/support/sketch.h"

#include "base/files/temporary_directory.h"
#include "profile/reader.h"
#include "profile/writer.h"
#include "tests/support/files.h"

namespace stackpoll::test {

constexpr std::int64_t kGapNs = 5'000'000;

Sketch::Sketch() {
  rows_.processes.push_back(
      {.pid = 41872, .host = "node", .command = "./solver a.in", .engine = "ptrace"});
}

Id Sketch::Thread(const std::string& name) {
  const Id id = std::ssize(rows_.threads);
  rows_.threads.push_back({.id = id, .tid = 41872 + id, .name = name, .main = id == 0});
  return id;
}

Id Sketch::Stack(std::vector<FrameRow> frames) {
  Id stack = kNoId;
  for (FrameRow& frame : frames) {
    if (frame.module.empty()) frame.module = "/home/me/solver";
    stack = builder_.InternStack(stack, builder_.InternFrame(frame));
  }
  return stack;
}

Id Sketch::Instant(std::int64_t queued_ns) {
  const Id id = std::ssize(rows_.instants);
  builder_.AddInstant({.time_ns = id * kGapNs,
                       .lateness_ns = queued_ns,
                       .queued_ns = queued_ns,
                       .uncertain = queued_ns > 0});
  return id;
}

void Sketch::Sample(Id thread, Id stack, std::string_view state, bool complete) {
  builder_.AddSample(
      {.thread = thread, .stack = stack, .state = std::string{state}, .complete = complete});
}

Profile Sketch::Finish() {
  builder_.FlushOpenRuns();
  rows_.run.finished = true;
  rows_.run.duration_ns = std::ssize(rows_.instants) * kGapNs;
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "sketch.db";
  WriteFile(path, "");
  ProfileWriter writer(path);
  rows_.run.version = writer.pending().run.version;
  writer.pending() = rows_;
  writer.Commit();
  return ReadProfile(path);
}

FrameRow Line(const std::string& function, const std::string& file, std::int64_t line) {
  return {.function = function, .file = file, .line = line};
}

}  // namespace stackpoll::test
