// Servers that are silent or slow. All are this test's own, on the loopback address.
#include <fmt/format.h>
#include <poll.h>

#include <csignal>
#include <thread>

#include "base/files/files.h"
#include "symbolize/helper/download_watch.h"
#include "tests/support/local_port.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class Debuginfod : public Workshop {
 protected:
  void SetUp() override {
    if (!HasDebuginfodClient()) GTEST_SKIP() << "libdebuginfod is not installed";
    Workshop::SetUp();
    unsetenv("DEBUGINFOD_TIMEOUT");
    // The library keeps its symbols, and its frames are the first to be named.
    Shell(
        "gcc -O2 -g -shared -fPIC work.c -o libwork.so; "
        "gcc -O2 -g main.c -L. -lwork -Wl,-rpath,$PWD -o app; "
        "objcopy --only-keep-debug libwork.so served; strip -g libwork.so");
  }

  std::unique_ptr<Child> Start(const Child& target, const std::string& timeout = "") const {
    ChildOptions options{
        .environment = {"DEBUGINFOD_URLS=http://me:hunter2@127.0.0.1:" + port_.number,
                        "DEBUGINFOD_CACHE_PATH=" + Path("cache"), "no_proxy=*"}};
    if (!timeout.empty()) options.environment.push_back("DEBUGINFOD_TIMEOUT=" + timeout);
    return StartStackpoll({target.pid_text(), "-n", "20", "-r", "2000"}, options);
  }
  Outcome Record() const { return Start(*StartTarget({Path("app")}))->Wait(); }

  UniqueFd Accept(int timeout_ms) const {
    pollfd waiting{port_.socket.get(), POLLIN, 0};
    if (poll(&waiting, 1, timeout_ms) != 1) return {};
    return UniqueFd{accept4(port_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC)};
  }

  // Answers the first request over six seconds, and no other.
  void ServeSlowly() const {
    const UniqueFd client = Accept(30'000);
    std::string request(4096, '\0');
    if (recv(client.get(), request.data(), request.size(), 0) <= 0) return;
    const std::string file = ReadFile(Path("served")).value();
    const std::string answer = fmt::format(
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", file.size(), file);
    const std::size_t piece = answer.size() / 20 + 1;
    for (std::size_t at = 0; at < answer.size(); at += piece) {
      send(client.get(), answer.data() + at, std::min(piece, answer.size() - at), MSG_NOSIGNAL);
      std::this_thread::sleep_for(std::chrono::milliseconds(320));
    }
  }

  const LocalPort port_;
};

TEST_F(Debuginfod, ASilentServerIsAskedOnceAndTheUserIsTold) {
  // What the client has kept from better days is still used.
  Shell(
      "d=cache/$(readelf -n app | sed -n 's/.*Build ID: //p'); mkdir -p $d; "
      "objcopy --only-keep-debug app $d/debuginfo; strip app");
  const Outcome outcome = Record();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("stackpoll: asking debuginfod (http://me:***@127.0.0.1:"));
  const Json report = ReportJson();
  EXPECT_THAT(WarningText(report, "debuginfod-given-up"), HasSubstr("sent nothing for 5 s"));
  EXPECT_THAT(WarningCodes(report), Not(testing::Contains("unreadable-module")));
  EXPECT_THAT(outcome.err + report.dump(), Not(HasSubstr("hunter2")));
  ExpectEveryStackStartsWith({{"Work"}, CallsOfWork().back()});
  EXPECT_TRUE(Accept(0));
  EXPECT_FALSE(Accept(0));
}

TEST_F(Debuginfod, ASlowDownloadOutlastsTheDeadline) {
  const std::jthread server([this] { ServeSlowly(); });
  const Outcome outcome = Record();
  EXPECT_THAT(outcome.err, HasSubstr("downloading the debug file of libwork.so"));
  ExpectEveryStackStartsWith(CallsOfWork());
}

TEST_F(Debuginfod, CtrlCEndsTheWaitAndKeepsTheProfile) {
  const auto target = StartTarget({Path("app")});
  const auto profiler = Start(*target, "600");
  const UniqueFd request = Accept(30'000);
  // The first may only end the sampling.
  ASSERT_TRUE(Eventually([&] {
    profiler->Signal(SIGINT);
    return StateLetter(profiler->pid()) == 'Z';
  }));
  EXPECT_EQ(profiler->Wait().status, 0);
  EXPECT_THAT(WarningText(ReportJson(), "debuginfod-given-up"), HasSubstr("interrupted"));
}

TEST(DownloadWatch, AddsUpFailuresButNotAnswersOrProgress) {
  using std::chrono::seconds;
  unsetenv("DEBUGINFOD_TIMEOUT");
  DownloadWatch watch(nullptr);
  const auto request = [&](Download::State end, int bytes) {
    watch.Note({});
    for (int byte = 0; byte <= bytes; ++byte) {
      watch.Note({.bytes = byte});
      if (!watch.Wait(seconds(2), "m")) return false;
    }
    watch.Note({end});
    return true;
  };
  for (int i = 0; i < 10; ++i) ASSERT_TRUE(request(Download::State::kAnswered, 100 * i));
  EXPECT_TRUE(request(Download::State::kFailed, 0));
  EXPECT_TRUE(request(Download::State::kFailed, 0));
  EXPECT_FALSE(request(Download::State::kFailed, 0));
  EXPECT_TRUE(watch.TakeFailure());
  EXPECT_FALSE(watch.TakeFailure());
}

}  // namespace
}  // namespace stackpoll::test
