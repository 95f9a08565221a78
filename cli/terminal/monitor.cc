#include "cli/terminal/monitor.h"

#include <fmt/format.h>
#include <unistd.h>

#include "analysis/stats/precision.h"
#include "base/terminal_text.h"
#include "cli/commands/views.h"
#include "profile/reader.h"

namespace stackpoll {

Monitor::Monitor(const RecordOptions& options) : options_(options), view_(options.view) {
  view_.verdict = false;
}

bool Monitor::Update(const std::string& path) {
  if (!options_.live && !options_.precision) return false;
  quit_ = quit_ || TakeKeys();
  if (const Time start = Clock::now(); start >= next_read_ && !done_) {
    Read(path);
    // A long recording is read more rarely, which keeps this to a tenth of a core.
    next_read_ =
        start + std::max<Duration>(std::chrono::milliseconds(250), 10 * (Clock::now() - start));
  }
  if (options_.live) Draw();
  return quit_ || done_;
}

void Monitor::Read(const std::string& path) {
  Profile profile;
  try {
    profile = ReadProfile(path);
  } catch (const Error&) {
    return;  // The file has no locks, so a read can meet a commit.
  }
  if (options_.live) {
    const std::unique_ptr<Analysis> analysis = AnalyzeFor(profile, view_);
    text_ = RenderText(*analysis, view_, STDOUT_FILENO);
    codes_.clear();
    for (const Warning& warning : analysis->report().warnings) {
      if (!warning.Is("unfinished") && !warning.Is("no-samples")) codes_ += " " + warning.code;
    }
  }
  if (!options_.precision) return;
  const Analysis analysis(std::move(profile), view_.analysis);
  precise_ = IsPrecise(analysis.report(), analysis.estimator(), *options_.precision);
  margin_ = WidestMargin(analysis.report());
  // More samples make up for a few late ones, and never for many.
  const std::int64_t samples = analysis.report().samples;
  if (precise_ && !most_samples_) most_samples_ = 2 * samples;
  done_ = precise_ && (margin_ <= *options_.precision || samples >= most_samples_);
}

bool Monitor::TakeKeys() {
  const std::map<char, View> views = {
      {'l', View::kByLine}, {'f', View::kByFunction}, {'t', View::kTree}, {'c', View::kCallers}};
  while (const std::optional<char> key = screen_.TakeKey()) {
    if (*key == 'q') return true;
    if (!views.contains(*key)) continue;
    view_.view = views.at(*key);
    next_read_ = {};
  }
  return false;
}

void Monitor::Draw() {
  screen_.Draw(text_, "q quit  l lines  f functions  t tree  c callers" +
                          (codes_.empty() ? "" : "  warnings:" + Printable(codes_)));
}

std::string Monitor::Status() const {
  return options_.precision && margin_ < 1 ? fmt::format(", within {:.2f} points", 100 * margin_)
                                           : "";
}

std::vector<Warning> Monitor::ExplainEnd(bool interrupted) const {
  std::vector<Warning> warnings;
  if (std::optional<Warning> warning = ExplainImprecision()) warnings.push_back(*warning);
  if (options_.live && (quit_ || interrupted)) {
    warnings.push_back(
        {"stopped-by-looking",
         "there is no verdict, because `top` was ended by hand, which favours a line "
         "that leads by chance; for one, let -d, -n or --precision end it"});
  }
  return warnings;
}

std::optional<Warning> Monitor::ExplainImprecision() const {
  if (!options_.precision || (precise_ && margin_ <= *options_.precision)) return std::nullopt;
  return Warning{
      "precision-not-reached",
      precise_ ? "at the last check some intervals were wider than --precision, because of late "
                 "samples, frequent sleeps, unknown GPU time or threads that are seldom there; "
                 "more samples might never narrow them"
               : "sampling ended before every interval was within --precision; allow more "
                 "time, or raise --rate"};
}

}  // namespace stackpoll
