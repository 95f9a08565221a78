#include "gpu/protocol/protocol.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <random>

#include "base/files/files.h"
#include "gpu/protocol/channel.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

using protocol::Decoder;

std::string Recording() { return ReadFile(Source("tests/data/channel.bin")).value(); }

TEST(Protocol, ARealRecordingSurvivesAnyChopping) {
  const std::string recording = Recording();
  std::mt19937 random(1);
  Decoder decoder;
  std::string again;
  for (std::size_t at = 0, size = 0; at < recording.size(); at += size) {
    size = 1 + random() % (random() % 2 == 0 ? 9 : 5000);
    decoder.Feed(std::string_view{recording}.substr(at, size));
    while (const auto message = decoder.Next()) protocol::Encode(*message, again);
  }
  EXPECT_FALSE(decoder.broken());
  EXPECT_TRUE(again == recording);
}

TEST(Protocol, NonsenseBreaksTheStream) {
  using namespace std::string_view_literals;
  for (const std::string_view bytes :
       {"\xff\xff\xff\xff\0\0\0\0"sv,                 // Too large.
        "\0\0\0\0\x63\0\0\0"sv,                       // No such type.
        "\x02\0\0\0\0\0\0\0ab"sv,                     // A short field.
        "\x04\0\0\0\x09\0\0\0\xff\xff\xff\x7f"sv}) {  // A long string.
    Decoder decoder;
    decoder.Feed(bytes);
    EXPECT_FALSE(decoder.Next());
    EXPECT_TRUE(decoder.broken());
  }
}

TEST(Channel, CarriesMoreThanASocketHoldsWithoutBlocking) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  Channel agent{UniqueFd{ends[0]}};
  Channel profiler{UniqueFd{ends[1]}};
  const std::string image(3 << 20, 'x');
  agent.Send(protocol::CubinImage{7, image});
  EXPECT_FALSE(agent.flushed());
  std::optional<protocol::Message> message;
  while (!(message = profiler.Receive())) agent.Receive();
  EXPECT_TRUE(std::get<protocol::CubinImage>(*message).bytes == image);

  profiler.Close();
  agent.Send(protocol::Stopped{});  // SIGPIPE would end this test.
  EXPECT_FALSE(agent.Receive());
  EXPECT_FALSE(agent.open());
}

TEST(Channel, IsForOneProfilerAndOneProcess) {
  EXPECT_FALSE(ConnectToProfiler());
  const UniqueFd listener = ListenForAgent(getpid());
  ASSERT_TRUE(listener);
  EXPECT_FALSE(ListenForAgent(getpid()));
  const UniqueFd stranger = ConnectToProfiler();
  EXPECT_FALSE(AcceptAgent(listener, getpid() + 1));
  const UniqueFd agent = ConnectToProfiler();
  EXPECT_TRUE(AcceptAgent(listener, getpid()));
}

}  // namespace
}  // namespace stackpoll::test
