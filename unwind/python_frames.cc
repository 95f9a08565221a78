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

// 3.9 keeps nothing on the C stack to go by. Each frame has its own call of the loop, though the
// innermost call may be starting or returning.
void PlaceByCount(const PythonCopy& python, CallStack& stack) {
  std::vector<std::size_t> runners;
  for (std::size_t i = 0; i < stack.frames.size(); ++i) {
    if (stack.frames[i].module != python.interpreter) continue;
    const std::optional<FunctionCode> function =
        python.interpreter->FunctionAt(stack.frames[i].address);
    if (function && function->start == python.interpreter->python()->loop) runners.push_back(i);
  }
  std::size_t next = stack.complete && runners.size() > python.frames.size()
                         ? runners.size() - python.frames.size()
                         : 0;
  const std::size_t last = runners.empty() || !stack.complete
                               ? std::max<std::size_t>(stack.frames.size(), 1) - 1
                               : runners.back();
  for (const python::Frame& frame : python.frames)
    stack.python.push_back({frame, next < runners.size() ? runners[next++] : last});
}

}  // namespace

void CopyPythonFrames(pid_t tid, const MemoryMap& map, StackCopy& copy) {
  if (!map.python.interpreter || !MayReturnInto(map.python.code, copy)) return;
  const StackRegion& own = copy.interrupted.bytes.empty() ? copy.top : copy.interrupted;
  std::optional<python::Frames> frames =
      map.python.interpreter->ReadStill(tid, Raw(own.base), own.bytes);
  if (!frames) return;
  if (!frames->empty()) copy.hints->runs_python = true;
  const python::Doing doing = map.python.interpreter->DoingOf(tid, *frames);
  copy.python = PythonCopy{map.python.code.module, std::move(*frames), doing};
}

void LocatePythonThread(pid_t tid, const MemoryMap& map, const StackCopy& copy) {
  if (map.python.interpreter && MayReturnInto(map.python.code, copy) &&
      map.python.interpreter->Locate(tid, Raw(copy.top.base), Raw(copy.top.end()))) {
    copy.hints->runs_python = true;
  }
}

CallStack WithPythonFrames(CallStack stack, const PythonCopy& python) {
  // The last frame is the program's entry point, which may be in the interpreter's file too.
  std::size_t outermost = 0;
  for (std::size_t i = 0; i + 1 < stack.frames.size(); ++i) {
    if (stack.frames[i].module == python.interpreter) outermost = i;
  }
  stack.DropInnermost(stack.python.empty() ? outermost : stack.python.back().runner);
  stack.python.clear();
  for (const python::Frame& frame : python.frames) stack.python.push_back({frame});
  stack.interpreter = python.interpreter;
  stack.doing = python.doing;
  stack.python_unread = stack.in_signal_handler = false;
  return stack;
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
  stack.doing = copy.python->doing;
  if (stack.interpreter->python()->minor == 9) {
    PlaceByCount(*copy.python, stack);
  } else {
    std::size_t runner = 0;
    for (const python::Frame& frame : copy.python->frames)
      stack.python.push_back({frame, runner = RunnerOf(frame.anchor, sps, runner)});
  }
  if (stack.python.size() < python::kMostFrames) return;
  stack.complete = false;
  stack.cut = true;
}

}  // namespace stackpoll
