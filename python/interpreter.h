#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/clock.h"
#include "python/code.h"
#include "python/exports.h"
#include "python/running_walker.h"

namespace stackpoll::python {

struct Frame {
  std::shared_ptr<const Code> code;
  int line = 0;
  std::uint64_t anchor = 0;  // As in RawFrame.
  std::uint64_t layer = 0;   // The address of the nn.Module that it calls, if any.

  bool operator==(const Frame&) const = default;
};
using Frames = std::vector<Frame>;  // Innermost first.

// Of the instruction that a frame is at, as a LineTable counts.
std::int64_t PositionOf(const Layout& layout, PagedMemory& memory, const RawFrame& frame);

// What a thread's frames do not show.
struct Doing {
  bool collecting = false;  // This thread or another of its interpreter is collecting garbage.
  // Under an event loop: a number that changes whenever a callback begins or ends. Otherwise 0.
  std::uint64_t callback = 0;
};

// See RunningWalker::Walk.
struct RunningFrames {
  Frames frames;
  bool lasts = false;
  bool torn = false;
  bool whole = true;
  bool known = true;
  bool goes_on = false;
  bool resumes = false;  // A generator was resumed or suspended during the read.
  Doing doing;
};

// The CPython in one process, read from outside. Thread-safe. Each method gives nothing if the
// frames could not be read, as when they changed meanwhile.
class Interpreter {
 public:
  // The exports must have a layout. `inner_id` gives a thread's id in its own pid namespace.
  Interpreter(const Exports& exports, std::uint64_t load_bias,
              std::function<pid_t(pid_t)> inner_id);

  const Runtime& runtime() const { return runtime_; }
  const ObjectLayout& objects() const { return objects_; }

  // For a thread that is blocked or stopped, with a copy of the stack that it uses.
  std::optional<Frames> ReadStill(pid_t tid, std::uint64_t stack_from,
                                  std::span<const std::byte> stack);

  // Call once it is certain that the thread did not run during that read.
  void LearnCalls(pid_t tid);

  // For one that runs: whether it runs Python.
  bool Locate(pid_t tid, std::uint64_t stack_from, std::uint64_t stack_until);

  // For one that runs, and that either of those has found.
  std::optional<RunningFrames> ReadRunning(pid_t tid, bool may_stop);

  // For one that has just been found with these frames.
  Doing DoingOf(pid_t tid, const Frames& frames);

  // That of its threading.Thread. Empty if it has none, or if that cannot be read just now.
  std::string NameOf(pid_t tid);

  // The address of the PyThreadState of one that either has found; otherwise 0.
  std::uint64_t StateOf(pid_t tid);

  // For frames that were walked a moment ago.
  std::optional<Frames> Resolve(pid_t tid, std::span<const RawFrame> raw);
  std::optional<Frames> Resolve(PagedMemory& memory, std::span<const RawFrame> raw);

 private:
  struct KnownThread {
    ThreadMarks marks;
    std::uint64_t state = 0;
    std::uint64_t interpreter = 0;
    std::vector<RawFrame> last_read;          // By ReadStill().
    std::vector<std::uint64_t> still_blocks;  // Which that needed.
    RunningWalker walker;
    std::uint64_t object = 0;  // Its threading.Thread, once that has been found.
  };
  struct KnownCode {
    CodeHeader header;
    std::shared_ptr<const Code> code;
    std::uint64_t uses = 0;
    Time checked_at;
    bool replaced = false;  // Other code has been seen at this address.
  };

  std::optional<std::uint64_t> FindLocked(PagedMemory& memory, std::uint64_t stack_from,
                                          std::uint64_t stack_until);
  Doing DoingLocked(pid_t tid, const KnownThread& thread, const Frames& frames) const;
  std::uint64_t FindObjectLocked(PagedMemory& memory, std::uint64_t state);
  std::optional<Frames> ResolveLocked(PagedMemory& memory, std::span<const RawFrame> raw);
  void PrefetchHeaders(PagedMemory& memory, std::span<const RawFrame> raw) const;
  std::shared_ptr<const Code> FreshCodeAt(std::uint64_t address) const;
  bool IsCode(PagedMemory& memory, std::uint64_t object);
  std::shared_ptr<const Code> CodeAt(PagedMemory& memory, std::uint64_t address);

  const Runtime runtime_;
  const ObjectLayout objects_;
  std::uint64_t code_type_ = 0;  // Once one has been seen.
  std::function<pid_t(pid_t)> inner_id_;
  std::mutex mutex_;
  std::unordered_map<pid_t, KnownThread> threads_;
  std::unordered_map<std::uint64_t, KnownCode> codes_;
  std::uint64_t codes_read_ = 0;
  KnownCalls calls_;
  bool has_layers_ = false;
};

}  // namespace stackpoll::python
