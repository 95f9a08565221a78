#include "cli/stack_namer.h"

#include <fmt/format.h>

namespace stackpoll {

StackNamer::StackNamer(ProfileBuilder& builder, const TargetFiles& target)
    : builder_(builder), target_(target), generated_code_(target.inner_pid, target.search.root) {}

StackNamer::Named StackNamer::Name(const CallStack& stack, bool blocked) {
  std::vector<Id> frames;
  std::vector<StateClue> clues;
  for (const CodeLocation& code : stack.frames) {
    if (code.module == nullptr) {
      // Not remembered, since a runtime puts new code where old code was.
      const std::string_view name =
          generated_code_.NameAt(RuntimeAddress{Raw(code.address)}, target_.owner.uid);
      frames.push_back(builder_.InternFrame({.function = std::string{name}}));
      clues.emplace_back();
      continue;
    }
    const Location& location = Lookup(code);
    frames.insert(frames.end(), location.frames.begin(), location.frames.end());
    // The driver's wait has no name, and spends a third of its time between its yields.
    const bool calls_yield = clues.size() == 1 && clues.front().yields &&
                             !IsCudaDriver(stack.frames.front().module->path());
    clues.insert(clues.end(), location.clues.begin(), location.clues.end());
    if (!location.driver_function) continue;
    if (calls_yield) yielding_driver_functions_.insert(*location.driver_function);
    clues.back().yields |= yielding_driver_functions_.contains(*location.driver_function);
  }
  Named named{.state = StateOf(clues, blocked)};
  named.cut = std::ssize(frames) > kDeepestStack;
  if (named.cut) frames.resize(kDeepestStack);
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    named.stack = builder_.InternStack(named.stack, *frame);
  }
  return named;
}

const StackNamer::Location& StackNamer::Lookup(const CodeLocation& code) {
  const Module* module = code.module;
  const auto [entry, is_new] = locations_.try_emplace({module, code.address});
  Location& location = entry->second;
  if (!is_new) return location;

  const std::optional<FunctionCode> function = module->FunctionAt(code.address);
  if (function && IsCudaDriver(module->path())) location.driver_function = function->start;
  build_times_[module->path()] = module->modified_unix();
  const SourceFrames frames = symbolizer_.Name(module->path(), module->fd(), code.address);
  if (symbolizer_.HasFailedOn(module->fd())) {
    builder_.Warn(
        {"unreadable-module",
         fmt::format("the debug information of {} could not be read, so it lacks lines or "
                     "names; the file may be corrupt, so rebuild or reinstall it",
                     module->path())});
  }
  for (const SourceFrame& frame : frames) {
    const StateClue clue = ClueOf(frame.function, module->path(), frame.line > 0);
    FrameRow row{.module = module->path(),
                 .function = frame.function,
                 .file = frame.file,
                 .line = frame.line,
                 .inlined = &frame != &frames.back(),
                 .cuda_call = clue.call != CudaCall::kNone};
    if (frame.function.empty()) {
      // By the function's start, so that a hot loop in a stripped file is one row and not fifty.
      row.address = static_cast<std::int64_t>(Raw(function ? function->start : code.address));
    }
    location.frames.push_back(builder_.InternFrame(std::move(row)));
    location.clues.push_back(clue);
  }
  return location;
}

}  // namespace stackpoll
