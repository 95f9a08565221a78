#include "analysis/names/stand_ins.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "runtimes/library_code.h"
#include "runtimes/runtime.h"

namespace stackpoll {
namespace {

bool HasNoPlace(const FrameRow& frame) { return Place::Of(frame) == Place{}; }

}  // namespace

StandIns::StandIns(const Profile& profile) {
  std::set<std::string_view> with_lines;
  for (const FrameRow& frame : profile.frames) {
    has_python_ |= frame.python;
    if (const ForeignRuntime* runtime = ForeignRuntimeOf(frame.module))
      runtimes_[frame.module] = runtime;
    if (frame.line > 0) with_lines.insert(frame.module);
  }
  // It is the user's own build, or another program of that name.
  std::erase_if(runtimes_, [&](const auto& entry) {
    return with_lines.contains(entry.first) && !IsInstalled(entry.first);
  });
}

const ForeignRuntime* StandIns::RuntimeOf(const FrameRow& frame) const {
  if (frame.module.empty()) return ForeignRuntimeWithRow(frame.function);
  const auto found = runtimes_.find(frame.module);
  return found != runtimes_.end() ? found->second : nullptr;
}

bool StandIns::IsOfRuntime(const FrameRow& frame) const {
  return RuntimeOf(frame) != nullptr || (has_python_ && HasNoPlace(frame));
}

std::optional<Place> StandIns::For(const FrameRow& frame) const {
  if (const ForeignRuntime* runtime = RuntimeOf(frame))
    return Place{.function = std::string{runtime->row}};
  const std::string_view file = BaseName(frame.module);
  if (!frame.function.empty() || !frame.file.empty() || !Contains(file, ".so") ||
      IsRuntimeFile(frame.module))
    return std::nullopt;
  return Place{.function = fmt::format("[unnamed code in {}]", file), .module = frame.module};
}

bool IsStandIn(const Place& place) {
  return (place.function.empty() && place.file.empty()) || place.function == kUnknownCaller ||
         (!place.function.empty() && !place.module.empty()) ||
         ForeignRuntimeWithRow(place.function) != nullptr;
}

}  // namespace stackpoll
