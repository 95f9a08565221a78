#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace stackpoll {

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

template <typename Table>
bool IsOneOf(std::string_view text, const Table& table) {
  return std::ranges::find(table, text) != std::end(table);
}

template <typename Table>
bool StartsWithAny(std::string_view text, const Table& prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view p) { return text.starts_with(p); });
}

template <typename Table>
bool ContainsAny(std::string_view text, const Table& parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return Contains(text, part); });
}

inline std::string_view BaseName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

inline std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

inline std::string ReplaceAll(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// Removes the text up to the next `separator` from `text`, and returns it.
inline std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

// Parses the whole of `text`. Hexadecimal may start with 0x.
template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text, int base = 10) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace stackpoll
