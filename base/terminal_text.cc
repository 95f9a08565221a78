#include "base/terminal_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "base/text.h"

namespace stackpoll {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";
constexpr std::string_view kEllipsis = "…";

struct Glyph {
  std::string_view bytes;
  std::size_t width;
};

using Range = std::pair<char32_t, char32_t>;

template <std::size_t kCount>
bool IsIn(char32_t code, const std::array<Range, kCount>& ranges) {
  return std::ranges::any_of(ranges, [&](Range r) { return r.first <= code && code <= r.second; });
}

// Controls, line separators and the marks that reverse the direction of text; then non-characters.
constexpr auto kUnprintable = std::to_array<Range>({{0, 0x1f},
                                                    {0x7f, 0x9f},
                                                    {0x2028, 0x202e},
                                                    {0x2066, 0x2069},
                                                    {0xd800, 0xdfff},
                                                    {0x110000, ~0U}});
constexpr auto kCombining =
    std::to_array<Range>({{0x300, 0x36f}, {0x200b, 0x200f}, {0xfe00, 0xfe0f}});
constexpr auto kWide = std::to_array<Range>({{0x1100, 0x115f},
                                             {0x2e80, 0xa4cf},
                                             {0xac00, 0xd7a3},
                                             {0xf900, 0xfaff},
                                             {0xff00, 0xff60},
                                             {0x1f300, 0x1faff},
                                             {0x20000, 0x3fffd}});

Glyph TakeGlyph(std::string_view& text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const auto ones = static_cast<std::size_t>(std::countl_one(byte(0)));
  const std::size_t length = std::max<std::size_t>(ones, 1);
  char32_t code = byte(0) & (0x7fU >> ones);
  bool valid = ones != 1 && ones <= 4 && length <= text.size();
  for (std::size_t i = 1; valid && i < length; ++i) {
    valid = (byte(i) & 0xc0U) == 0x80;
    code = (code << 6U) | (byte(i) & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kSmallestOfLength = {0, 0, 0x80, 0x800, 0x10000};
  valid = valid && code >= kSmallestOfLength[length];
  const std::string_view bytes = text.substr(0, valid ? length : 1);
  text.remove_prefix(bytes.size());
  if (bytes == "\t") return {" ", 1};
  if (!valid || IsIn(code, kUnprintable)) return {kReplacement, 1};
  if (IsIn(code, kCombining)) return {bytes, 0};
  return {bytes, IsIn(code, kWide) ? 2U : 1U};
}

std::vector<Glyph> Glyphs(std::string_view text) {
  std::vector<Glyph> glyphs;
  while (!text.empty()) glyphs.push_back(TakeGlyph(text));
  return glyphs;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  while (!text.empty()) printable += TakeGlyph(text).bytes;
  return printable;
}

std::size_t DisplayWidth(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) width += TakeGlyph(text).width;
  return width;
}

std::string KeepStart(std::string_view text, std::size_t width) {
  if (DisplayWidth(text) <= width) return Printable(text);
  std::string kept;
  std::size_t used = 1;
  for (const Glyph& glyph : Glyphs(text)) {
    used += glyph.width;
    if (used > width) break;
    kept += glyph.bytes;
  }
  return kept.append(width > 0 ? kEllipsis : "");
}

std::string KeepEnd(std::string_view text, std::size_t width) {
  std::size_t left = DisplayWidth(text);
  if (left <= width) return Printable(text);
  while (!text.empty() && left + 1 > width) left -= TakeGlyph(text).width;
  return std::string{width > 0 ? kEllipsis : ""} + Printable(text);
}

std::string PadRight(std::string_view text, std::size_t width) {
  return Printable(text).append(width - std::min(width, DisplayWidth(text)), ' ');
}

std::string Wrap(std::string_view text, std::size_t width, std::string_view indent) {
  std::string wrapped;
  std::size_t column = 0;
  while (!text.empty()) {
    const std::string_view word = TakeUntil(text, ' ');
    const bool first = wrapped.empty() && column == 0;
    if (!first && column + 1 + DisplayWidth(word) > width) {
      wrapped.append("\n").append(indent);
      column = indent.size();
    } else if (!first) {
      wrapped += ' ';
      ++column;
    }
    wrapped += Printable(word);
    column += DisplayWidth(word);
  }
  return wrapped + "\n";
}

}  // namespace stackpoll
