#include "cli/source_saver.h"

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "sampler/procfs.h"

namespace stackpoll {
namespace {

constexpr std::int64_t kLinesAround = 10;
constexpr std::size_t kMaxLineBytes = 1000;

}  // namespace

SourceSaver::SourceSaver(const Process& process) {
  const pid_t tid = process.LiveThread().value_or(process.pid());
  root_ = OpenToRead(fmt::format("task/{}/root", tid), process.directory());
  const std::string status = process.ReadThreadFile(tid, "status");
  // If the target is gone already, the rights are those of nobody.
  constexpr std::int64_t kNobody = 65534;
  owner_.uid = static_cast<uid_t>(status.empty() ? kNobody : StatusNumber(status, "Uid"));
  owner_.gid = static_cast<gid_t>(status.empty() ? kNobody : StatusNumber(status, "Gid"));
  for (std::string_view groups = StatusField(status, "Groups"); !groups.empty();) {
    if (const auto gid = ParseInteger<gid_t>(TakeUntil(groups, ' '))) owner_.groups.push_back(*gid);
  }
}

void SourceSaver::SaveAroundFrames(Profile& pending) {
  for (const FrameRow& frame : pending.frames) {
    if (frame.file.empty() || frame.line <= 0) continue;
    const auto [entry, is_new] = files_.try_emplace(frame.file);
    File& file = entry->second;
    if (is_new) {
      file.lines = ReadSourceLines(frame.file, root_.get(), owner_);
      file.saved.resize(file.lines.size());
    }
    const std::int64_t last = std::min(frame.line + kLinesAround, std::ssize(file.lines));
    for (auto line = std::max<std::int64_t>(frame.line - kLinesAround, 1); line <= last; ++line) {
      const std::size_t index = Index(line - 1);
      if (file.saved[index]) continue;
      file.saved[index] = true;
      pending.sources.push_back({frame.file, line, file.lines[index].substr(0, kMaxLineBytes)});
    }
  }
}

}  // namespace stackpoll
