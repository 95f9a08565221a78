#include "unwind/python_frames.h"

#include <algorithm>

namespace stackpoll {
namespace {

// Avoids searching the interpreter's lists for threads that never run Python.
bool MayReturnInto(const Mapping& code, const StackCopy& copy) {
  const auto inside = [&](std::uint64_t word) {
    return word >= Raw(code.start) && word < Raw(code.end);
  };
  for (const StackRegion* region : {&copy.top, &copy.interrupted}) {
    for (std::uint64_t at = Raw(region->base); const auto word = region->WordAt(RuntimeAddress{at});
         at += sizeof at) {
      if (inside(*word)) return true;
    }
  }
  return inside(copy.registers.pc());
}

std::size_t RunnerOf(std::uint64_t anchor, std::span<const std::uint64_t> sps, std::size_t from) {
  for (std::size_t i = from; i + 1 < sps.size(); ++i) {
    if (anchor >= sps[i] && anchor < sps[i + 1]) return i;
  }
  return std::max<std::size_t>(sps.size(), 1) - 1;
}

}  // namespace

void CopyPythonFrames(pid_t tid, const MemoryMap& map, StackCopy& copy) {
  if (!map.python.interpreter || !MayReturnInto(map.python.code, copy)) return;
  const StackRegion& own = copy.interrupted.bytes.empty() ? copy.top : copy.interrupted;
  std::optional<python::Frames> frames =
      map.python.interpreter->ReadStill(tid, Raw(own.base), Raw(own.end()));
  if (!frames) return;
  if (!frames->empty()) copy.hints->runs_python = true;
  copy.python = PythonCopy{map.python.code.module, std::move(*frames)};
}

void CopyRunningPythonFrames(pid_t tid, const MemoryMap& map, std::optional<python::Frames> before,
                             StackCopy& copy) {
  CopyPythonFrames(tid, map, copy);
  const bool same = copy.python && copy.python->frames == before.value_or(python::Frames{});
  if (same) return;
  copy.python.reset();
  if (before) copy.python = PythonCopy{map.python.code.module, std::move(*before), true};
}

void PlacePythonFrames(const StackCopy& copy, std::span<const std::uint64_t> sps,
                       CallStack& stack) {
  if (!copy.python) {
    const auto inside = std::ranges::find_if(stack.frames, [](const CodeLocation& code) {
      return code.module != nullptr && code.module->python();
    });
    if (inside == stack.frames.end()) return;
    stack.interpreter = inside->module;
    // A program that has the interpreter linked into it has its own threads there too.
    stack.python_unread = python::IsInterpreterAlone(inside->module->path()) ||
                          (copy.hints && copy.hints->runs_python);
    if (copy.hints && copy.by_kernel && inside->module->python()->layout)
      copy.hints->runs_python = true;
    return;
  }
  stack.interpreter = copy.python->interpreter;
  std::size_t runner = 0;
  for (const python::Frame& frame : copy.python->frames) {
    stack.python.push_back({frame, runner = RunnerOf(frame.anchor, sps, runner)});
  }
  stack.python_moved = copy.python->moved;
  if (stack.python.size() < python::kMostFrames) return;
  stack.complete = false;
  stack.cut = true;
}

}  // namespace stackpoll
