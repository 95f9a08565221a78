#include "cli/options/values.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <filesystem>

#include "base/text.h"
#include "cli/options/options.h"

namespace stackpoll {
namespace {

// Removes a number from the start of `text`. NaN if there is none, which fails every range check.
double TakeNumber(std::string_view& text) {
  double value = NAN;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return value;
}

// From a percentage, or from a bare number that is out of `whole`. NaN for anything else.
double FractionIn(std::string_view text, double whole = 1) {
  const double number = TakeNumber(text);
  if (text == "%") return number / 100;
  return text.empty() ? number / whole : std::nan("");
}

}  // namespace

void RejectValue(std::string_view option, std::string_view text, std::string_view wanted) {
  throw UsageError(fmt::format("{} cannot be '{}'", option, text), fmt::format("give {}", wanted));
}

pid_t ParsePid(std::string_view text) {
  const auto pid = ParseInteger<pid_t>(text);
  if (!pid || *pid <= 0) RejectValue("the pid", text, "a process id, such as `pgrep NAME` prints");
  return *pid;
}

void ParsePids(std::string_view text, std::vector<pid_t>& pids) {
  do {
    pids.push_back(ParsePid(TakeUntil(text, ',')));
  } while (!text.empty());
}

std::uint64_t ParseCount(std::string_view option, std::string_view text) {
  const auto count = ParseInteger<std::int64_t>(text);
  if (!count || *count < 1) RejectValue(option, text, "a whole number, 1 or more");
  return static_cast<std::uint64_t>(*count);
}

double ParseRate(std::string_view text) {
  std::string_view unit = text;
  const double rate = TakeNumber(unit);
  if (!unit.empty() || !(rate >= 0.001 && rate <= kMaxRateHz)) {
    RejectValue("--rate", text, fmt::format("the instants a second, from 0.001 to {}", kMaxRateHz));
  }
  return rate;
}

double ParseConfidence(std::string_view text) {
  const double confidence = FractionIn(text);
  if (confidence >= 0.01 && confidence <= 0.999999999) return confidence;
  RejectValue("--confidence", text, "a number between 0 and 1, such as 0.95");
}

double ParsePrecision(std::string_view text) {
  const double precision = FractionIn(text);
  if (precision >= 0.0001 && precision <= 0.25) return precision;
  RejectValue("--precision", text, "a margin from 0.01% to 25%, such as 1%");
}

double ParsePoints(std::string_view text) {
  const double fraction = FractionIn(text, 100);
  if (fraction >= 0 && fraction <= 1) return fraction;
  RejectValue("--fail-above", text, "percentage points from 0 to 100, such as 2");
}

Duration ParseTime(std::string_view option, std::string_view text) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>(
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"h", 3600}});
  constexpr double kYear = 365 * 24 * 3600;
  std::string_view name = text;
  const double number = TakeNumber(name);
  const auto* unit = std::ranges::find(kUnits, name, [](const auto& u) { return u.first; });
  if (unit == kUnits.end() || !(number >= 0 && number * unit->second <= kYear)) {
    RejectValue(option, text, "a time such as 30, 30s, 500ms or 2m, of at most a year");
  }
  return FromSeconds(number * unit->second);
}

std::string ParseFolder(std::string_view option, const std::string& text) {
  std::error_code error;
  if (!std::filesystem::is_directory(text, error)) {
    throw UsageError(fmt::format("{}: '{}' is not a folder", option, text), "check its name");
  }
  return std::filesystem::absolute(text);
}

std::pair<std::string, std::string> ParseMove(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    RejectValue("--source-map", text, "OLD=NEW, such as /build/app=/home/me/app");
  }
  return {text.substr(0, equals), ParseFolder("--source-map", text.substr(equals + 1))};
}

}  // namespace stackpoll
