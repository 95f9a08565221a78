// Works on a FUSE mount whose server gives up any request that the kernel interrupts, as some do.
// No call is retried. Prints how many rounds it made, and how many requests were given up.
//
//   on_fuse FOLDER USER    as root; the mount is its own, and it then becomes that user
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "tests/targets/target.h"

namespace {

constexpr std::size_t kRequestSize = 4096;
constexpr std::size_t kFileSize = 3 * kRequestSize;

char ByteAt(std::uint64_t offset) { return static_cast<char>(offset % 251); }

class Server {
 public:
  Server(int device, std::atomic<int>& given_up) : device_(device), given_up_(given_up) {}

  [[noreturn]] void Run() {
    for (;;) {
      if (read(device_, request_.data(), request_.size()) < 0 && errno == ENODEV) _exit(0);
      const auto header = At<fuse_in_header>(0);
      unique_ = header.unique;
      if (header.opcode == FUSE_INTERRUPT || header.opcode == FUSE_FORGET) continue;
      if (header.opcode == FUSE_RELEASE || !IsInterrupted()) Serve(header);
    }
  }

 private:
  template <typename T>
  T At(std::size_t offset = sizeof(fuse_in_header)) const {
    T value{};
    std::memcpy(&value, &request_[offset], sizeof value);
    return value;
  }

  void Reply(int error, const void* data = nullptr, std::size_t size = 0) {
    fuse_out_header header{static_cast<std::uint32_t>(sizeof header + size), -error, unique_};
    const std::array<iovec, 2> parts{{{&header, sizeof header}, {const_cast<void*>(data), size}}};
    static_cast<void>(writev(device_, parts.data(), 2) < 0);
  }
  template <typename T>
  void Answer(const T& value) {
    Reply(0, &value, sizeof value);
  }

  // The interrupt of a request follows it at once. Only a release can be waiting besides.
  bool IsInterrupted() {
    const std::uint64_t request = unique_;
    bool interrupted = false;
    std::vector<char> next(request_.size());
    for (pollfd more{device_, POLLIN, 0}; poll(&more, 1, 0) == 1;) {
      fuse_in_header header{};
      if (read(device_, next.data(), next.size()) < 0) break;
      std::memcpy(&header, next.data(), sizeof header);
      interrupted |= header.opcode == FUSE_INTERRUPT;
      unique_ = header.unique;
      if (header.opcode == FUSE_RELEASE) Reply(0);
    }
    unique_ = request;
    if (interrupted) ++given_up_, Reply(EINTR);
    return interrupted;
  }

  void Serve(const fuse_in_header& header) {
    const bool root = header.nodeid == FUSE_ROOT_ID && header.opcode == FUSE_GETATTR;
    const fuse_attr attributes{
        .ino = root ? 1U : 2U, .size = kFileSize, .mode = root ? S_IFDIR | 0777U : S_IFREG | 0666U};
    switch (header.opcode) {
      case FUSE_INIT:
        return Answer(fuse_init_out{.major = 7, .minor = 23, .max_write = kRequestSize});
      case FUSE_LOOKUP:
        return Answer(fuse_entry_out{.nodeid = 2, .attr = attributes});
      case FUSE_GETATTR:
        return Answer(fuse_attr_out{.attr = attributes});
      case FUSE_OPEN:
        return Answer(fuse_open_out{.open_flags = FOPEN_DIRECT_IO});
      case FUSE_READ: {
        const auto wanted = At<fuse_read_in>();
        std::vector<char> bytes(wanted.size);
        for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = ByteAt(wanted.offset + i);
        return Reply(0, bytes.data(), bytes.size());
      }
      case FUSE_WRITE: {
        const auto given = At<fuse_write_in>();
        const bool right = At<char>(sizeof header + sizeof given) == ByteAt(given.offset);
        return right ? Answer(fuse_write_out{.size = given.size}) : Reply(EIO);
      }
      default:
        const bool known = header.opcode == FUSE_FLUSH || header.opcode == FUSE_RELEASE ||
                           header.opcode == FUSE_FSYNC || header.opcode == FUSE_FALLOCATE;
        return Reply(known ? 0 : ENOSYS);
    }
  }

  int device_;
  std::atomic<int>& given_up_;
  std::vector<char> request_ = std::vector<char>(64 << 10);
  std::uint64_t unique_ = 0;
};

void MakeEachCall(const std::string& path) {
  const auto check = [](bool right, const char* what) {
    Require(right, what);
    SpinFor(20us);
  };
  struct stat status {};
  check(stat(path.c_str(), &status) == 0, "stat");
  const int file = open(path.c_str(), O_RDWR);
  check(file >= 0, "open");
  std::array<char, kFileSize> bytes{};
  check(read(file, bytes.data(), kFileSize) == kFileSize, "read");
  for (std::size_t i = 0; i < kFileSize; ++i) Require(bytes[i] == ByteAt(i), "bytes");
  check(pwrite(file, bytes.data(), kFileSize, 0) == kFileSize, "pwrite");
  check(fallocate(file, 0, 0, kFileSize) == 0, "fallocate");
  check(fsync(file) == 0, "fsync");
  check(close(file) == 0, "close");
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc == 3, "usage");
  const int device = open("/dev/fuse", O_RDWR);
  const std::string options =
      "rootmode=40000,user_id=0,group_id=0,allow_other,max_read=4096,fd=" + std::to_string(device);
  Require(unshare(CLONE_NEWNS) == 0 && mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) == 0 &&
              mount("test", argv[1], "fuse", 0, options.c_str()) == 0,
          "mount");
  auto* given_up = static_cast<std::atomic<int>*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto user = static_cast<uid_t>(std::stoi(argv[2]));
  if (fork() == 0) {
    Require(setuid(user) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "server");
    Server(device, *given_up).Run();
  }
  close(device);
  Require(setgid(user) == 0 && setuid(user) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0, "setuid");

  // A real signal would interrupt a call too, so this one is only looked for.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  Ready();
  int rounds = 0;
  for (; sigpending(&signals) == 0 && sigismember(&signals, SIGTERM) == 0; ++rounds) {
    MakeEachCall(std::string(argv[1]) + "/file");
  }
  std::printf("%d %d\n", rounds, given_up->load());
}
