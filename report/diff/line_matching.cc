#include "report/diff/line_matching.h"

#include <fmt/format.h>

#include "base/text.h"

namespace stackpoll {
namespace {

// By base name and line. Files of one name share an entry.
using TextsByName = std::map<std::string, std::map<std::int64_t, std::set<std::string_view>>>;

TextsByName TextsOf(const Profile& profile) {
  TextsByName texts;
  for (const SourceRow& row : profile.sources) {
    texts[std::string{BaseName(row.file)}][row.line].insert(row.text);
  }
  return texts;
}

// Only the text around sampled lines is saved, so two that share none may differ too.
bool SeemsEdited(const TextsByName::mapped_type& before, const TextsByName::mapped_type& after) {
  bool overlap = false;
  for (const auto& [line, texts] : before) {
    const auto other = after.find(line);
    if (other == after.end()) continue;
    if (other->second != texts) return true;
    overlap |= !Trim(*texts.begin()).empty();
  }
  return !overlap;
}

std::string WithoutBlanks(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r'; });
  return text;
}

}  // namespace

LineMatcher::LineMatcher(Profile& before, Profile& after) {
  for (const SourceRow& row : before.sources) before_[{row.file, row.line}] = row.text;
  for (const SourceRow& row : after.sources) after_[{row.file, row.line}] = row.text;
  const TextsByName later = TextsOf(after);
  for (const auto& [name, lines] : TextsOf(before)) {
    const auto other = later.find(name);
    if (other != later.end() && SeemsEdited(lines, other->second)) edited_.insert(name);
  }
  const auto has_lines = [](const Profile& profile) {
    return std::ranges::any_of(profile.frames,
                               [](const FrameRow& frame) { return frame.line > 0; });
  };
  lacks_source_ = (before_.empty() && has_lines(before)) || (after_.empty() && has_lines(after));
  MergeTwins(before, Side::kBefore);
  MergeTwins(after, Side::kAfter);
}

std::string LineMatcher::KeyOf(const Place& place, Side side) const {
  const std::string name{BaseName(place.file)};
  const Sources& sources = side == Side::kBefore ? before_ : after_;
  const auto text = sources.find({place.file, place.line});
  const bool by_text = edited_.contains(name) && text != sources.end();
  return fmt::format("{}\n{}\n{}+{}\n{}", name, place.function, BaseName(place.module),
                     place.offset,
                     by_text ? "=" + WithoutBlanks(text->second) : std::to_string(place.line));
}

void LineMatcher::MergeTwins(Profile& profile, Side side) {
  std::map<std::string, Place> firsts;
  for (const FrameRow& frame : profile.frames) {
    const Place place = Place::Of(frame);
    Place& first = firsts.try_emplace(KeyOf(place, side), place).first->second;
    first = std::min(first, place);
  }
  for (FrameRow& frame : profile.frames) {
    const Place& first = firsts.at(KeyOf(Place::Of(frame), side));
    frame.file = first.file;
    frame.line = first.line;
  }
}

}  // namespace stackpoll
