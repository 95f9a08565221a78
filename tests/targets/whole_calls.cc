// Makes one kind of call after another, many times each, and checks every result and byte. None is
// retried. At the first that is wrong, it prints the name and exits with 1.
//
//   whole_calls SECONDS [NAME...]    each for that long, once SIGUSR1 has come
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "tests/targets/target.h"

namespace {

using Bytes = std::vector<char>;
using Pair = std::array<int, 2>;     // To read, and to write.
using Call = std::function<bool()>;  // Returns whether all was as it should be.

constexpr std::size_t kSize = 2 << 20;
constexpr auto kWhole = static_cast<ssize_t>(kSize);

Bytes RandomBytes() {
  Bytes bytes(kSize);
  std::ranges::generate(bytes, [random = std::mt19937(1)]() mutable { return random(); });
  return bytes;
}

Bytes sent = RandomBytes();
Bytes received(kSize);

// For a peer, which may loop.
bool Move(const std::function<ssize_t(std::size_t, std::size_t)>& call, std::size_t size,
          std::size_t piece) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = call(done, std::min(piece, size - done));
    if (count <= 0) return false;
    done += static_cast<std::size_t>(count);
  }
  return true;
}

// Parts of uneven sizes, some of them empty.
std::vector<iovec> Parts(char* data, std::size_t size, std::size_t count) {
  static std::mt19937 random(2);
  std::vector<iovec> parts;
  for (std::size_t at = 0; parts.size() < count; at += parts.back().iov_len) {
    const std::size_t length = random() % 5 == 0 ? 0 : random() % (2 * size / count);
    parts.push_back(
        {data + at, parts.size() + 1 == count ? size - at : std::min(length, size - at)});
  }
  return parts;
}

Pair Pipe() {
  Pair ends{};
  Require(pipe(ends.data()) == 0, "pipe");
  return ends;
}

Pair UnixSockets(int type) {
  Pair ends{};
  Require(socketpair(AF_UNIX, type, 0, ends.data()) == 0, "socketpair");
  return ends;
}
Pair UnixStream() { return UnixSockets(SOCK_STREAM); }

Pair Tcp() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  constexpr int kBuffer = 256 << 10;
  setsockopt(client, SOL_SOCKET, SO_SNDBUF, &kBuffer, sizeof kBuffer);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  Require(bind(listener, generic, size) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, generic, &size) == 0 && connect(client, generic, size) == 0,
          "connect");
  return {accept(listener, nullptr, nullptr), client};
}

// The master, and the raw terminal, whose reads wait for 60 bytes.
Pair Terminal(cc_t tenths_between_bytes = 0) {
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  Require(master >= 0 && unlockpt(master) == 0, "posix_openpt");
  const int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
  termios modes{};
  cfmakeraw(&modes);
  modes.c_cc[VMIN] = 60;
  modes.c_cc[VTIME] = tenths_between_bytes;
  Require(tcsetattr(terminal, TCSANOW, &modes) == 0, "tcsetattr");
  return {master, terminal};
}

int File(bool filled) {
  const int file = memfd_create("file", 0);
  Require(!filled || pwrite(file, sent.data(), kSize, 0) == kWhole, "pwrite");
  return file;
}

bool HoldsWhatWasSent(int file) {
  const bool same = pread(file, received.data(), kSize, 0) == kWhole && received == sent;
  return ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0 && same;
}

// A call that falls short would leave its peer waiting, so that ends the program at once.
Call WithPeer(const Call& call, const Call& peer, std::size_t size = kSize) {
  return [=] {
    std::memset(received.data(), 0, size);
    std::thread other([&] { Require(peer(), "peer"); });
    if (!call()) return other.detach(), false;
    other.join();
    return std::memcmp(received.data(), sent.data(), size) == 0;
  };
}

Call Sends(Pair ends, const std::function<ssize_t(int)>& call, std::size_t size = kSize) {
  const auto read_some = [=](auto at, auto count) { return read(ends[0], &received[at], count); };
  return WithPeer([=] { return std::cmp_equal(call(ends[1]), size); },
                  [=] { return Move(read_some, size, 32 << 10); }, size);
}

Call Receives(Pair ends, const std::function<ssize_t(int)>& call, std::size_t size = kSize,
              std::size_t piece = 32 << 10) {
  const auto write_some = [=](auto at, auto count) { return write(ends[1], &sent[at], count); };
  return WithPeer([=] { return std::cmp_equal(call(ends[0]), size); },
                  [=] { return Move(write_some, size, piece); }, size);
}

ssize_t Write(int fd) { return write(fd, sent.data(), kSize); }
ssize_t Send(int fd) { return send(fd, sent.data(), kSize, 0); }
ssize_t Receive(int fd) { return recv(fd, received.data(), kSize, MSG_WAITALL); }

ssize_t WriteVector(int fd) { return writev(fd, Parts(sent.data(), kSize, 40).data(), 40); }

ssize_t SendMessage(int fd) {
  std::vector<iovec> parts = Parts(sent.data(), kSize, 5);
  const msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return sendmsg(fd, &header, 0);
}

ssize_t ReceiveMessage(int fd) {
  std::vector<iovec> parts = Parts(received.data(), kSize, 20);
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return recvmsg(fd, &header, MSG_WAITALL);
}

ssize_t SendFile(int fd) {
  static const int file = File(true);
  off_t offset = 0;
  const ssize_t count = sendfile(fd, file, &offset, kSize);
  return offset == count ? count : -1;
}

// Returns the bytes of all messages, if all have moved.
template <unsigned kCount>
ssize_t Batch(Bytes& bytes, const std::function<int(mmsghdr*, unsigned)>& call) {
  std::array<iovec, kCount> parts{};
  std::array<mmsghdr, kCount> messages{};
  for (std::size_t i = 0; i < kCount; ++i) {
    parts[i] = {&bytes[i * kSize / kCount], kSize / kCount};
    messages[i].msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1};
  }
  if (call(messages.data(), kCount) != kCount) return -1;
  ssize_t sum = 0;
  for (const mmsghdr& message : messages) sum += message.msg_len;
  return sum;
}

template <unsigned kCount>
ssize_t SendBatch(int fd) {
  return Batch<kCount>(sent, [=](mmsghdr* all, unsigned n) { return sendmmsg(fd, all, n, 0); });
}

ssize_t ReceiveBatch(int fd) {
  return Batch<64>(received,
                   [=](mmsghdr* all, unsigned n) { return recvmmsg(fd, all, n, 0, nullptr); });
}

// Zeros where they are due, and otherwise no stretch of the old contents.
Call Fills(bool zeros, const std::function<ssize_t()>& call) {
  return [=] {
    std::ranges::fill(received, 1);
    if (call() != kWhole) return false;
    const std::string_view bytes(received.data(), kSize);
    return (zeros ? bytes.find('\1') : bytes.find("\1\1\1\1\1\1\1\1")) == std::string_view::npos;
  };
}

Call ReadsDevice(const char* path, bool zeros, bool vector) {
  return Fills(zeros, [=, device = open(path, O_RDONLY)] {
    return vector ? preadv(device, Parts(received.data(), kSize, 30).data(), 30, 0)
                  : read(device, received.data(), kSize);
  });
}

Call Copies(const std::function<ssize_t(int, int)>& call) {
  return [call, from = File(true), to = File(false)] {
    return lseek(from, 0, SEEK_SET) == 0 && call(from, to) == kWhole && HoldsWhatWasSent(to);
  };
}

Call Splices() {
  constexpr std::size_t kPipeSize = 1 << 20;
  const Pair ends = Pipe();
  Require(fcntl(ends[1], F_SETPIPE_SZ, kPipeSize) == kPipeSize, "F_SETPIPE_SZ");
  const auto call = [=](int fd) {
    Require(write(ends[1], sent.data(), kPipeSize) == kPipeSize, "write");
    return splice(ends[0], nullptr, fd, nullptr, kSize, 0);
  };
  return Sends(UnixStream(), call, kPipeSize);
}

Call ListsAFolder() {
  const int folder = open("/usr/bin", O_RDONLY | O_DIRECTORY);
  const auto list = [=] {
    lseek(folder, 0, SEEK_SET);
    return syscall(SYS_getdents64, folder, received.data(), kSize);
  };
  return [=, whole = list()] { return list() == whole; };
}

Call ReadsTerminal(Pair ends) {
  return Receives(
      {ends[1], ends[0]}, [](int fd) { return read(fd, received.data(), 60); }, 60, 1);
}

Call AppendsAFileToItself() {
  return [file = File(false)] {
    off_t from = 0;
    off_t to = kSize / 8;
    return ftruncate(file, 4096) == 0 && copy_file_range(file, &from, file, &to, kSize, 0) == 4096;
  };
}

// Two requests for a pipe to become readable, of which the second is met later.
Call WaitsForEvents() {
  aio_context_t context = 0;
  Require(syscall(SYS_io_setup, 2, &context) == 0, "io_setup");
  return [=, pipes = std::array{Pipe(), Pipe()}] {
    char byte = 0;
    for (const Pair& ends : pipes) {
      iocb request{.aio_data = static_cast<unsigned>(ends[0]),
                   .aio_lio_opcode = IOCB_CMD_POLL,
                   .aio_fildes = static_cast<std::uint32_t>(ends[0]),
                   .aio_buf = 1};
      iocb* list = &request;
      Require(syscall(SYS_io_submit, context, 1, &list) == 1, "io_submit");
    }
    Require(write(pipes[0][1], &byte, 1) == 1, "write");
    const std::jthread later([&] { Require(write(pipes[1][1], &byte, 1) == 1, "write"); });
    std::array<io_event, 2> events{};
    return syscall(SYS_io_getevents, context, 2, 2, events.data(), nullptr) == 2 &&
           std::cmp_equal(events[1].data, pipes[1][0]) && read(pipes[0][0], &byte, 1) == 1 &&
           read(pipes[1][0], &byte, 1) == 1;
  };
}

// Submits a request, and waits for it in the same call. Empty where io_uring is turned off.
Call SubmitsAndWaits(const io_uring_sqe& wanted, int result) {
  io_uring_params setup{};
  const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 1, &setup));
  if (ring < 0) return {};
  const auto map = [=](off_t part) {
    return static_cast<char*>(mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part));
  };
  char* rings = map(IORING_OFF_SQ_RING);
  const auto word = [=](std::uint32_t offset) {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(rings + offset);
  };
  std::memcpy(map(IORING_OFF_SQES), &wanted, sizeof wanted);
  return [=, completions = reinterpret_cast<io_uring_cqe*>(rings + setup.cq_off.cqes)] {
    ++*word(setup.sq_off.tail);
    if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0) != 1)
      return false;
    const std::uint32_t next = (*word(setup.cq_off.head))++;
    return next + 1 == *word(setup.cq_off.tail) &&
           completions[next % setup.cq_entries].res == result;
  };
}

Call WaitsForATimeout(const timespec& limit) {
  io_uring_sqe request{.opcode = IORING_OP_TIMEOUT, .len = 1};
  request.addr = reinterpret_cast<std::uint64_t>(&limit);
  return SubmitsAndWaits(request, -ETIME);
}

// One of the kernel's threads makes this read.
Call HasRandomBytesRead() {
  io_uring_sqe request{.opcode = IORING_OP_READ,
                       .flags = IOSQE_ASYNC,
                       .fd = open("/dev/urandom", O_RDONLY),
                       .len = kSize};
  request.addr = reinterpret_cast<std::uint64_t>(received.data());
  return SubmitsAndWaits(request, kSize);
}

// Calls that are short by nature. To go on with them would block, or join two messages.
Call TakesWhatIsThere(Pair ends, int flags) {
  return [=] {
    const auto take = [&] {
      return flags == 0 ? read(ends[0], received.data(), kSize)
                        : recv(ends[0], received.data(), kSize, flags);
    };
    return write(ends[1], sent.data(), 30'000) == 30'000 && take() == 30'000;
  };
}

Call PutsWhatFits(const std::function<ssize_t(int)>& call, int flags) {
  const Pair ends = Pipe();
  fcntl(ends[1], F_SETFL, flags);
  const int size = fcntl(ends[1], F_GETPIPE_SZ);
  return [=] { return call(ends[1]) == size && read(ends[0], received.data(), kSize) == size; };
}

// A thread whose stack still shows its last wait would not be stopped.
[[gnu::noinline]] void Work() {
  std::array<char, 4096> scratch{};
  asm volatile("" : : "r"(scratch.data()) : "memory");
  SpinFor(50us);
}

std::map<std::string, Call> AllCalls() {
  static constexpr timespec kBrief{0, 300'000};
  return {
      {"write-pipe", Sends(Pipe(), Write)},
      {"write-tcp", Sends(Tcp(), Write)},
      {"write-terminal",
       Sends(
           Terminal(), [](int fd) { return write(fd, sent.data(), 200'000); }, 200'000)},
      {"writev-pipe", Sends(Pipe(), WriteVector)},
      {"send-unix", Sends(UnixStream(), Send)},
      {"sendmsg-tcp", Sends(Tcp(), SendMessage)},
      {"sendmmsg-stream", Sends(UnixStream(), SendBatch<4>)},
      {"sendmmsg-datagrams", Sends(UnixSockets(SOCK_DGRAM), SendBatch<64>)},
      {"sendfile-tcp", Sends(Tcp(), SendFile)},
      {"recv-unix", Receives(UnixStream(), Receive)},
      {"recvmsg-tcp", Receives(Tcp(), ReceiveMessage)},
      {"recvmmsg", Receives(UnixSockets(SOCK_DGRAM), ReceiveBatch)},
      {"read-terminal", ReadsTerminal(Terminal())},
      {"read-terminal-timed", ReadsTerminal(Terminal(50))},
      {"read-zero", ReadsDevice("/dev/zero", true, false)},
      {"read-urandom", ReadsDevice("/dev/urandom", false, false)},
      {"preadv-urandom", ReadsDevice("/dev/urandom", false, true)},
      {"getrandom", Fills(false, [] { return getrandom(received.data(), kSize, 0); })},
      {"sendfile-file",
       Copies([](int from, int to) { return sendfile(to, from, nullptr, kSize); })},
      {"sendfile-to-the-end",
       Copies([](int from, int to) { return sendfile(to, from, nullptr, 2 * kSize); })},
      {"copy_file_range", Copies([](int from, int to) {
         return copy_file_range(from, nullptr, to, nullptr, kSize, 0);
       })},
      {"splice", Splices()},
      {"getdents", ListsAFolder()},
      {"io_getevents", WaitsForEvents()},
      {"io_uring_enter", WaitsForATimeout(kBrief)},
      {"io_uring-worker", HasRandomBytesRead()},
      {"short-copy-within-a-file", AppendsAFileToItself()},
      {"short-read-pipe", TakesWhatIsThere(Pipe(), 0)},
      {"short-read-socket", TakesWhatIsThere(UnixStream(), 0)},
      {"short-recv-datagram", TakesWhatIsThere(UnixSockets(SOCK_DGRAM), MSG_WAITALL)},
      {"short-write-nonblocking", PutsWhatFits(Write, O_NONBLOCK)},
      {"short-sendfile-pipe", PutsWhatFits(SendFile, 0)},
  };
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc >= 2, "usage");
  const std::chrono::duration<double> each(std::stod(argv[1]));
  std::map<std::string, Call> calls = AllCalls();
  std::erase_if(calls, [&](const auto& call) {
    return !call.second || (argc > 2 && std::count(argv + 2, argv + argc, call.first) == 0);
  });
  sigset_t start;
  sigemptyset(&start);
  sigaddset(&start, SIGUSR1);
  sigprocmask(SIG_BLOCK, &start, nullptr);
  Ready();
  int signal = 0;
  sigwait(&start, &signal);
  std::printf("%zu\n", calls.size());
  for (const auto& [name, call] : calls) {
    const auto end = TargetClock::now() + each;
    while (TargetClock::now() < end) {
      Work();
      errno = 0;
      Require(call(), name.c_str());
    }
  }
}
