#include "python/interpreter.h"

#include <algorithm>
#include <set>

#include "python/objects.h"

namespace stackpoll::python {
namespace {

// The caches of threads and of code objects are cleared at this size.
constexpr std::size_t kMostKnown = 50'000;

// Enough for a code object's header. The running thread writes to what lies around it.
constexpr std::size_t kCodeBlockBytes = 256;

}  // namespace

std::int64_t PositionOf(const Layout& layout, PagedMemory& memory, const RawFrame& frame) {
  // 3.9 counts bytes. A frame that has not started is at -1.
  if (layout.minor <= 10) return static_cast<std::int32_t>(frame.position) >> (10 - layout.minor);
  // The copies follow their count, and the first is the code's own.
  const std::uint64_t start =
      frame.copy == 0
          ? frame.code + layout.code_instructions
          : memory.Get(memory.Get(frame.code + layout.code_copies) + 8 * (frame.copy + 1));
  return static_cast<std::int64_t>(frame.position - start) / 2;
}

Interpreter::Interpreter(const Exports& exports, std::uint64_t load_bias,
                         std::function<pid_t(pid_t)> inner_id)
    : runtime_{*exports.layout, Raw(ToRuntimeAddress(exports.runtime, load_bias))},
      objects_(exports.objects),
      inner_id_(std::move(inner_id)) {}

std::optional<std::uint64_t> Interpreter::FindLocked(PagedMemory& memory, std::uint64_t stack_from,
                                                     std::uint64_t stack_until) {
  if (threads_.size() > kMostKnown) threads_.clear();
  KnownThread& thread = threads_[memory.tid()];
  ThreadMarks marks{thread.marks.id, stack_from, stack_until};
  if (thread.state == 0 && runtime_.layout.thread_id != 0) {
    marks.id = static_cast<std::uint64_t>(inner_id_(memory.tid()));
  }
  const std::optional<std::uint64_t> state = FindThreadState(runtime_, memory, marks, thread.state);
  // As it runs on, its stack can grow.
  constexpr std::uint64_t kGrowth = 64 << 10;
  marks.stack_from -= kGrowth;
  if (state == thread.state && thread.marks.stack_until == stack_until)
    marks.stack_from = std::min(marks.stack_from, thread.marks.stack_from);
  thread.marks = marks;
  if (state != thread.state) thread.object = 0;
  thread.state = state.value_or(0);
  if (thread.state != 0)
    thread.interpreter = memory.Get(*state + runtime_.layout.thread_interpreter);
  return state;
}

std::optional<Frames> Interpreter::ReadStill(pid_t tid, std::uint64_t stack_from,
                                             std::span<const std::byte> stack) {
  const std::lock_guard lock(mutex_);
  // The thread may be stopped for this, so it takes few system calls.
  PagedMemory memory(tid);
  memory.UseCopy(stack_from, stack);
  memory.Prefetch(threads_[tid].still_blocks);
  const std::optional<std::uint64_t> state =
      FindLocked(memory, stack_from, stack_from + stack.size());
  if (!state) return std::nullopt;
  if (*state == 0) return Frames{};
  const std::optional<std::vector<RawFrame>> raw = WalkFrames(runtime_.layout, memory, *state);
  threads_[tid].last_read = raw.value_or(std::vector<RawFrame>{});
  threads_[tid].still_blocks = memory.UsedBlocks();
  PagedMemory code(tid, kCodeBlockBytes);
  return raw ? ResolveLocked(code, *raw) : std::nullopt;
}

std::uint64_t Interpreter::StateOf(pid_t tid) {
  const std::lock_guard lock(mutex_);
  const auto thread = threads_.find(tid);
  return thread != threads_.end() ? thread->second.state : 0;
}

void Interpreter::LearnCalls(pid_t tid) {
  const std::lock_guard lock(mutex_);
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return;
  calls_.Learn(thread->second.last_read);
  calls_.CountStillRead();
}

bool Interpreter::Locate(pid_t tid, std::uint64_t stack_from, std::uint64_t stack_until) {
  const std::lock_guard lock(mutex_);
  PagedMemory memory(tid);
  return FindLocked(memory, stack_from, stack_until).value_or(0) != 0;
}

std::optional<RunningFrames> Interpreter::ReadRunning(pid_t tid, bool may_stop) {
  const std::lock_guard lock(mutex_);
  const auto found = threads_.find(tid);
  if (found == threads_.end() || found->second.state == 0) return std::nullopt;
  KnownThread& thread = found->second;
  // The thread writes to its variables all the time, so a read of them costs it a cache miss.
  Layout layout = runtime_.layout;
  if (!has_layers_) layout.frame_locals = 0;
  const std::optional<RunningWalker::Walk> walk =
      thread.walker.Read(layout, tid, thread.state, thread.marks, calls_, may_stop);
  if (!walk) return std::nullopt;
  const bool resumes = std::ranges::any_of(walk->unsteady, [this](std::uint64_t address) {
    const auto known = codes_.find(address);
    return known != codes_.end() && known->second.code && known->second.code->resumable;
  });
  PagedMemory memory(tid, kCodeBlockBytes);
  // A frame that is being set up has the code of one call, and the position of another.
  constexpr std::size_t kMostUnfinished = 1;
  for (std::size_t skip = 0; skip <= kMostUnfinished && skip < walk->frames.size(); ++skip) {
    memory.ForgetFailure();
    const auto raw = std::span{walk->frames}.subspan(skip);
    const std::uint64_t codes_read = codes_read_;
    std::optional<Frames> frames = ResolveLocked(memory, raw);
    if (!frames || frames->empty()) continue;
    // Code can be dropped, and other code made in its place, while it is being read.
    PagedMemory later(tid, kCodeBlockBytes);
    if (codes_read != codes_read_ && frames != ResolveLocked(later, raw)) continue;
    const Doing doing = DoingLocked(tid, thread, *frames);
    return RunningFrames{std::move(*frames),
                         walk->lasts && skip == 0,
                         walk->torn || skip > 0,
                         walk->whole,
                         walk->known,
                         walk->goes_on,
                         resumes,
                         doing};
  }
  return std::nullopt;
}

Doing Interpreter::DoingOf(pid_t tid, const Frames& frames) {
  const std::lock_guard lock(mutex_);
  const auto thread = threads_.find(tid);
  return thread != threads_.end() && !frames.empty() ? DoingLocked(tid, thread->second, frames)
                                                     : Doing{};
}

Doing Interpreter::DoingLocked(pid_t tid, const KnownThread& thread, const Frames& frames) const {
  const Layout& layout = runtime_.layout;
  const RuntimeAddress flag{thread.interpreter + layout.interpreter_gc + layout.gc_collecting};
  Doing doing{ReadValue<std::int32_t>(tid, flag) == 1};
  if (std::ranges::none_of(frames, [](const Frame& one) { return one.code->shows_loop; }))
    return doing;
  // Every loop runs each callback in a context. Making a thread's first context counts as well.
  const std::uint64_t count =
      ReadValue<std::uint64_t>(tid, RuntimeAddress{thread.state + objects_.thread_contexts})
          .value_or(0);
  if (count > 1) doing.callback = count;
  return doing;
}

// It is the `self` of the thread's first function.
std::uint64_t Interpreter::FindObjectLocked(PagedMemory& memory, std::uint64_t state) {
  const std::optional<std::vector<RawFrame>> raw = WalkFrames(runtime_.layout, memory, state);
  const std::shared_ptr<const Code> first =
      raw && !raw->empty() ? CodeAt(memory, raw->back().code) : nullptr;
  return first && first->file.ends_with("threading.py") && first->name.ends_with("_bootstrap")
             ? raw->back().first_local
             : 0;
}

std::string Interpreter::NameOf(pid_t tid) {
  const std::lock_guard lock(mutex_);
  const auto found = threads_.find(tid);
  if (found == threads_.end() || found->second.state == 0) return "";
  KnownThread& thread = found->second;
  PagedMemory memory(tid, kCodeBlockBytes);
  if (thread.object == 0) thread.object = FindObjectLocked(memory, thread.state);
  if (thread.object == 0) return "";
  const Layout& layout = runtime_.layout;
  const std::uint64_t name = AttributeOf(layout, objects_, memory, thread.object, "_name");
  std::string text =
      name != 0 && ClassName(layout, memory, name) == "str" ? ReadText(layout, memory, name) : "";
  return memory.failed() ? "" : text;
}

std::optional<Frames> Interpreter::Resolve(pid_t tid, std::span<const RawFrame> raw) {
  PagedMemory memory(tid);
  return Resolve(memory, raw);
}

std::optional<Frames> Interpreter::Resolve(PagedMemory& memory, std::span<const RawFrame> raw) {
  const std::lock_guard lock(mutex_);
  memory.ForgetFailure();
  return ResolveLocked(memory, raw);
}

std::optional<Frames> Interpreter::ResolveLocked(PagedMemory& memory,
                                                 std::span<const RawFrame> raw) {
  PrefetchHeaders(memory, raw);
  Frames frames;
  frames.reserve(raw.size());
  for (const RawFrame& frame : raw) {
    std::shared_ptr<const Code> code = CodeAt(memory, frame.code);
    if (!code) return std::nullopt;
    if (!code->lines.has_lines()) continue;
    const std::optional<int> line = code->lines.LineAt(PositionOf(runtime_.layout, memory, frame));
    if (!line) return std::nullopt;
    has_layers_ |= code->calls_layer;
    const std::uint64_t layer = code->calls_layer ? frame.first_local : 0;
    frames.push_back({std::move(code), *line, frame.anchor, layer});
  }
  return frames;
}

void Interpreter::PrefetchHeaders(PagedMemory& memory, std::span<const RawFrame> raw) const {
  std::set<std::uint64_t> blocks;
  for (const RawFrame& frame : raw) {
    if (FreshCodeAt(frame.code)) continue;
    blocks.insert(
        {memory.BlockOf(frame.code), memory.BlockOf(frame.code + runtime_.layout.code_lines)});
  }
  memory.Prefetch(std::vector(blocks.begin(), blocks.end()));
}

// A stop comes just after a read of the running thread, and is shorter for not repeating that.
std::shared_ptr<const Code> Interpreter::FreshCodeAt(std::uint64_t address) const {
  constexpr Duration kFresh = std::chrono::microseconds(500);
  const auto seen = codes_.find(address);
  return seen != codes_.end() && Clock::now() - seen->second.checked_at < kFresh ? seen->second.code
                                                                                 : nullptr;
}

// The type is told by its name. Its symbol will not do: a program that refers to PyCode_Type has a
// copy, which the library then uses in place of its own.
bool Interpreter::IsCode(PagedMemory& memory, std::uint64_t object) {
  const std::uint64_t type = memory.Get(object + runtime_.layout.object_type);
  if (code_type_ == 0 && ClassName(runtime_.layout, memory, object) == "code") code_type_ = type;
  return type != 0 && type == code_type_;
}

std::shared_ptr<const Code> Interpreter::CodeAt(PagedMemory& memory, std::uint64_t address) {
  if (std::shared_ptr<const Code> fresh = FreshCodeAt(address)) return fresh;
  const Layout& layout = runtime_.layout;
  const CodeHeader header = CodeHeader::At(layout, memory, address);
  if (!IsCode(memory, address) || memory.failed()) return nullptr;
  if (codes_.size() > kMostKnown) codes_.clear();
  KnownCode& known = codes_[address];
  // Code that is made and dropped in a loop can get the same addresses of its predecessor, for all
  // its parts. So the text is read again until the code has proved to last, and then now and again.
  constexpr std::uint64_t kProof = 32;
  const bool lasts = !known.replaced && ++known.uses > kProof && known.uses % kProof != 0;
  if (lasts && known.code && known.header == header) {
    known.checked_at = Clock::now();
    return known.code;
  }
  ++codes_read_;
  std::optional<Code> code = ReadCode(layout, memory, address, header);
  if (!code) return nullptr;
  known.header = header;
  if (known.code && *known.code == *code) return known.code;
  known.replaced = known.code != nullptr;
  known.code = std::make_shared<const Code>(std::move(*code));
  return known.code;
}

}  // namespace stackpoll::python
