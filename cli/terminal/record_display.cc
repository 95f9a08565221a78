#include "cli/terminal/record_display.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/files/files.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "cli/commands/views.h"
#include "cli/terminal/console.h"
#include "profile/reader.h"
#include "record/output_name.h"

namespace stackpoll {

RecordDisplay::RecordDisplay(const RecordOptions& options)
    : options_(options),
      // A bar would garble what a launched command prints.
      bar_(!options.quiet && options.config.command.empty()) {}

void RecordDisplay::OnDelay(Duration left) {
  bar_.Show(fmt::format("starting in {:.1f} s", Seconds(left)));
}

void RecordDisplay::OnStage(Stage stage) {
  monitor_.Release();
  bar_.Show(stage == Stage::kAttaching   ? "attaching"
            : stage == Stage::kFinishing ? "finishing"
                                         : "");
}

RecordObserver::Answer RecordDisplay::OnProgress(const Progress& progress) {
  const bool enough = monitor_.Update(progress.path);
  if (!options_.live) {
    bar_.Show(options_.config.plan, progress.sampling,
              monitor_.Status() + (progress.awaits_range ? "; waits for cudaProfilerStart" : ""));
  }
  return enough ? Answer::kStop : Answer::kGoOn;
}

// On a line of its own, in the place of the progress bar, which is drawn again below it.
void RecordDisplay::OnDownload(const std::string& text) {
  if (options_.quiet || options_.live || !speaks() || IsInBackground(STDERR_FILENO)) return;
  if (TakesEscapes(STDERR_FILENO)) WriteAll(STDERR_FILENO, "\r\x1b[K");
  PrintMessage("stackpoll: " + text);
}

// It is read at once, since a launched command may run on and move the file.
void RecordDisplay::OnSaved(const std::string& path) {
  bar_.Show("");
  path_ = path;
  if (speaks()) saved_ = AnalyzeFor(ReadProfile(path), options_.view);
}

std::string RecordDisplay::NextStep() const {
  if (options_.config.has_peers()) {
    std::string all = OutputPattern(options_.config);
    for (const char* code : {"%r", "%p", "%h"}) all = ReplaceAll(all, code, "*");
    return "this is rank 0 alone; next: stackpoll report " + all;
  }
  return "next: stackpoll annotate" + (path_ == kDefaultProfile ? "" : " -i " + path_);
}

void RecordDisplay::OnEnd() {
  if (!saved_) return;
  if (!options_.quiet) {
    // A launched command has stdout to itself.
    const bool launched = !options_.config.command.empty();
    const int fd = launched ? STDERR_FILENO : STDOUT_FILENO;
    const std::string next =
        Wrap(fmt::format("Saved {}; {}", path_, NextStep()), TerminalWidth(fd));
    Print(fd, RenderText(*saved_, options_.view, fd) + "\n" + next, launched ? "stderr" : "stdout");
  }
  PrintWarnings(saved_->report().warnings);
}

void RecordDisplay::OnFailure(const std::exception& failure) { PrintError(failure); }

}  // namespace stackpoll
