#include "sampler/thread/python_reads.h"

#include <algorithm>

#include "runtimes/python.h"

namespace stackpoll {
namespace {

// One instant in so many has a capture in any case, to find what the reads cannot see. When
// something is found, so many in a row have one.
constexpr int kCaptureEvery = 16;

constexpr int kSightingsOfPlain = 3;
constexpr std::size_t kMostLines = 10'000;
constexpr double kMostDrawn = 0.1;
constexpr double kStopsRemembered = 32;

bool AreSameLines(std::span<const python::Frame> a, std::span<const python::Frame> b) {
  return std::ranges::equal(a, b, [](const python::Frame& x, const python::Frame& y) {
    return x.code == y.code && x.line == y.line;
  });
}

}  // namespace

PythonReads::Read PythonReads::ReadNow(const ThreadWatch& watch, bool may_stop) {
  if (watch.hints()->python_under_native) captures_wanted_ = kCaptureEvery;
  const bool planned = captures_wanted_ > 0 || ++since_capture_ >= kCaptureEvery;
  if (planned) since_capture_ = 0;
  // A stop gives the sample only where reads have been found wanting, since calls draw it.
  const bool trusts_stops = drawn_ < std::max(kMostDrawn, unsure_);
  Read read{.prefers_stop = captures_wanted_ > 0 && trusts_stops};
  captures_wanted_ = std::max(captures_wanted_ - 1, 0);
  if (const auto interpreter = watch.target().space.current()->python.interpreter)
    read.frames = interpreter->ReadRunning(watch.identity().tid, may_stop);
  // Reads find a generator that yields every microsecond far too seldom. One that has yielded
  // during a single read may be slow.
  if (read.frames && read.frames->resumes && captures_wanted_ > 0) read.frames->whole = false;
  const bool unsure = !read.frames || !read.frames->whole;
  unsure_ += ((unsure ? 1 : 0) - unsure_) / kStopsRemembered;
  if (unsure || read.frames->resumes || (read.frames->torn && trusts_stops))
    captures_wanted_ = kCaptureEvery;
  read.prefers_stop |= read.frames && !read.frames->known;
  read.wants_capture = planned || read.prefers_stop || !native_ || !read.frames ||
                       read.frames->goes_on ||
                       (read.frames->lasts && !IsPlain(read.frames->frames.front()));
  return read;
}

RawStack PythonReads::Alone(const Read& read, const ThreadWatch& watch) const {
  if (!read.frames) return {.doubt = Doubt::kGuessed};
  const Module* interpreter = watch.target().space.current()->python.code.module;
  return {.copy = native_,
          .python = std::make_shared<PythonCopy>(
              PythonCopy{interpreter, read.frames->frames, read.frames->doing}),
          .doubt = read.frames->whole ? Doubt::kNone : Doubt::kGuessed};
}

std::optional<RawStack> PythonReads::Join(const Read& read, const Captured& captured,
                                          const ThreadWatch& watch) {
  const std::shared_ptr<const MemoryMap> map = watch.target().space.current();
  const Mapping* code = map->FindCode(RuntimeAddress{captured.stack->registers.pc()});
  const Module* leaf = code != nullptr ? code->module : nullptr;
  const bool stopped = !captured.stack->by_kernel;
  native_ = captured.stack;
  if (!read.frames) return std::nullopt;

  // A probe's sample has no Python frames. It is inside the call if that has lasted until now.
  std::optional<python::Frames> then;
  if (stopped && captured.stack->python) then = captured.stack->python->frames;
  if (!stopped && read.frames->lasts && map->python.interpreter) {
    auto later = map->python.interpreter->ReadRunning(watch.identity().tid, false);
    if (later && later->lasts && later->frames == read.frames->frames) then = later->frames;
  }
  if (then && !then->empty()) NoteLeaf(then->front(), leaf);
  const bool agree = then && AreSameLines(*then, read.frames->frames);
  // The first stops must not be outweighed by a past that there has not been.
  stops_ = std::min(stops_ + 1, kStopsRemembered);
  drawn_ += ((!agree && captured.at_quick_call ? 1 : 0) - drawn_) / stops_;
  const std::size_t depth = read.frames->frames.size();
  const bool confirms = read.frames->goes_on && then && then->size() > depth &&
                        AreSameLines(std::span{*then}.last(depth), read.frames->frames);

  const bool in_brief_call = !ServesPython(leaf) && !(agree && read.frames->lasts);
  if (in_brief_call) captures_wanted_ = kCaptureEvery;
  if (stopped && !agree && (read.prefers_stop || confirms)) return std::nullopt;
  if (agree && stopped) return RawStack{.copy = captured.stack};
  if (agree) {
    StackCopy joined = *captured.stack;
    joined.python = PythonCopy{map->python.code.module, std::move(*then), read.frames->doing};
    return RawStack{.copy = std::make_shared<StackCopy>(std::move(joined))};
  }
  RawStack alone = Alone(read, watch);
  if (in_brief_call) alone.doubt = Doubt::kGuessed;
  return alone;
}

bool PythonReads::IsPlain(const python::Frame& frame) const {
  const auto line = plain_.find({frame.code.get(), frame.line});
  return line != plain_.end() && line->second >= kSightingsOfPlain;
}

void PythonReads::NoteLeaf(const python::Frame& frame, const Module* leaf) {
  if (plain_.size() > kMostLines) plain_.clear();
  int& sightings = plain_[{frame.code.get(), frame.line}];
  if (!ServesPython(leaf)) sightings = -1;
  if (IsPartOfPython(leaf) && sightings >= 0)
    sightings = std::min(sightings + 1, kSightingsOfPlain);
}

}  // namespace stackpoll
