#include "base/secrets/secrets.h"

#include <array>
#include <cctype>
#include <utility>

#include "base/secrets/secret_names.h"
#include "base/text.h"

namespace stackpoll {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kMask = "***";
constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kQuotes = "\"'";
constexpr std::string_view kAfterString = " \t\r\n;&|,)]}\0"sv;
constexpr std::size_t kNowhere = std::string_view::npos;

// Options that hold a password in one program, and something else in others.
constexpr auto kPasswordOptions =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"curl", "-u"},
                                                                  {"curl", "-U"},
                                                                  {"curl", "--user"},
                                                                  {"curl", "--proxy-user"},
                                                                  {"login", "-p"},
                                                                  {"mariadb", "-p"},
                                                                  {"mysql", "-p"},
                                                                  {"mysqldump", "-p"},
                                                                  {"redis-cli", "-a"},
                                                                  {"sshpass", "-p"}});

// Elsewhere "login" is a cluster's host, or a folder.
constexpr auto kHaveLogin = std::to_array<std::string_view>(
    {"az", "buildah", "docker", "nerdctl", "oc", "podman", "registry", "skopeo"});

constexpr auto kSchemes = std::to_array<std::string_view>(
    {"Bearer ", "bearer ", "Basic ", "basic ", "Token ", "token ", "Negotiate "});

bool IsAnyOf(char c, std::string_view set) { return set.find(c) != kNowhere; }
bool IsInName(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || IsAnyOf(c, "_-.");
}

// A secret may itself start with a dash.
bool LooksLikeOption(std::string_view text) {
  if (text.starts_with("--")) return !text.starts_with("---");
  return text.starts_with('-') && (text.size() <= 2 || text[2] == ' ');
}

// As in `sh -c`, `bash -lc` and `python -c`.
bool TakesScript(std::string_view word) {
  return word == "--command" || word == "--wrap" ||
         (word.starts_with('-') && word.ends_with('c') && word.size() <= 5 && word[1] != '-');
}

// scheme://user:password@host, where the scheme may be missing, or the user be a token. `text` is
// what comes before the @.
std::string MaskUserInfo(std::string text) {
  std::size_t word = text.find_last_of(" \t\r\n\"") + 1;
  const std::size_t scheme = std::string_view{text}.substr(word).rfind("://");
  // Only in a URL can an apostrophe be told from the start of a string.
  if (scheme == kNowhere) word = std::max(word, text.rfind('\'') + 1);
  const std::size_t user = scheme != kNowhere ? word + scheme + 3 : word;
  const std::size_t colon = std::min(text.find(':', user), text.size());
  // In host:80/@path and in host:path/name@tag there is no password.
  const std::size_t after_port = text.find_first_not_of("0123456789", colon + 1);
  const bool port =
      after_port != kNowhere && after_port > colon + 1 && IsAnyOf(text[after_port], "/?'");
  if (port || text.find_first_of("/?['", user) < colon) return text;
  if (scheme == kNowhere && text.find('/', colon) != kNowhere) return text;
  if (colon + 1 < text.size()) text.replace(colon + 1, kNowhere, kMask);
  constexpr std::size_t kShortestToken = 20;
  if (scheme != kNowhere && colon - user >= kShortestToken) text.replace(user, colon - user, kMask);
  return text;
}

std::string MaskUrls(std::string_view text) {
  std::string masked;
  std::size_t copied = 0;
  for (std::size_t at = 0; (at = text.find('@', at)) != kNowhere; ++at) {
    // A password may hold an @ itself, so only the last one before the path counts.
    const std::size_t next = text.find_first_of("@/?, \t\r\n\"'", at + 1);
    if ((next != kNowhere && text[next] == '@') || text.substr(at).starts_with("@sha256:"))
      continue;
    masked += MaskUserInfo(std::string{text.substr(copied, at - copied)});
    copied = at;
  }
  return masked.append(text.substr(copied));
}

// What the words so far say about the next.
struct CommandSoFar {
  std::string_view program;  // Of kPasswordOptions, while its options may follow.
  std::string name;          // The last one.
};

// Finds the named secrets in one word of a command line. That may be a whole script, or JSON.
class WordMasker {
 public:
  WordMasker(std::string_view text, bool script, CommandSoFar& so_far)
      : text_(text), script_(script), so_far_(so_far), first_space_(text.find_first_of(kSpaces)) {}

  std::string Run() {
    for (std::size_t at = 0; at < text_.size(); at = std::max(at, copied_)) {
      const std::size_t start = at;
      while (IsInName(At(at))) ++at;
      if (at > start) TakeName(start, at);
      if (at > start) continue;
      const bool ends_command = IsAnyOf(At(at), ";|") || text_.substr(at).starts_with("&&");
      if (!so_far_.program.empty() && script_ && ends_command && !IsQuoted(at, '"') &&
          !IsQuoted(at, '\''))
        so_far_.program = {};
      ++at;
    }
    return out_.append(text_.substr(copied_));
  }

  // Whether the word is an option whose secret value is the next word.
  bool awaits_value() const { return awaits_value_; }

 private:
  char At(std::size_t at) const { return at < text_.size() ? text_[at] : '\0'; }
  std::size_t Skip(std::size_t at, std::string_view set) const {
    return std::min(text_.find_first_not_of(set, at), text_.size());
  }
  std::size_t Until(std::size_t at, std::string_view set) const {
    return std::min(text_.find_first_of(set, at), text_.size());
  }

  bool IsQuoted(std::size_t at, char quote) const {
    return std::ranges::count(text_.substr(0, at), quote) % 2 == 1;
  }

  void Mask(std::size_t from, std::size_t to) {
    if (from < copied_ || from >= to) return;
    out_.append(text_.substr(copied_, from - copied_)).append(kMask);
    copied_ = to;
  }

  void TakeName(std::size_t start, std::size_t end) {
    const std::string_view name = text_.substr(start, end - start);
    bool secret = IsSecretName(name) || name == "Bearer";
    const std::string before = std::exchange(so_far_.name, name);
    const bool runs = At(end) != '/' && (name != "login" || IsOneOf(before, kHaveLogin));
    for (const auto& [program, option] : kPasswordOptions) {
      if (name == program && runs) so_far_.program = program;
      if (so_far_.program != program) continue;
      // As in `curl -sSu`.
      const bool bundled = program == "curl" && option.size() == 2 && name.size() <= 6 &&
                           At(start) == '-' && At(start + 1) != '-' && name.back() == option[1];
      if (!bundled && !name.starts_with(option)) continue;
      // The options that follow are those of the command that it runs.
      if (program == "sshpass") so_far_.program = {};
      if (name.starts_with(option) && option.size() == 2 && Until(start, kSpaces) > start + 2) {
        return Mask(start + 2, EndOfValue(start, start + 2));
      }
      secret |= bundled || name == option;
    }
    if (IsWellKnownToken(name)) return Mask(start, end);
    if (!secret) return;
    awaits_value_ =
        end == text_.size() && ((start == 0 && name.starts_with('-')) || name == "Bearer");
    std::size_t value = StartOfValue(start, end);
    if (value == kNowhere) return;
    if (StartsWithAny(text_.substr(value), kSchemes)) value = Skip(Until(value, " "), " ");
    Mask(value, EndOfValue(start, value));
  }

  // After NAME=, NAME: and "NAME": , or after an option and a space.
  std::size_t StartOfValue(std::size_t start, std::size_t end) const {
    const std::size_t closed = Skip(end, "\\\"']");
    const std::size_t sign = Skip(closed, kSpaces);
    if (At(sign) == '=' && sign == closed) return sign + 1;
    // After a slash it is the name of a host or of an image.
    if (At(sign) == '=' || (At(sign) == ':' && At(start - 1) != '/' && At(sign + 1) != ':')) {
      return Skip(sign + 1, kSpaces);
    }
    if (At(start) != '-' && text_.substr(start, end - start) != "Bearer") return kNowhere;
    // Also in a list, ["--token", "x"], and on a continued line.
    const std::size_t next = Skip(At(closed) == ',' ? closed + 1 : closed, " \t\r\n\\");
    const bool apart = next > closed && !LooksLikeOption(text_.substr(Skip(next, kQuotes)));
    return apart ? next : kNowhere;
  }

  std::size_t EndOfValue(std::size_t name, std::size_t value) const {
    const char before = At(name - 1);
    const std::size_t after_mask = value + kMask.size();
    if (text_.substr(value).starts_with(kMask) && script_ &&
        IsAnyOf(At(after_mask), kAfterString)) {
      return after_mask;
    }
    if (IsAnyOf(before, "?&") && At(value - 1) == '=') return Until(value, "&# \t\r\n\"'");
    const bool in_quotes = IsAnyOf(before, kQuotes) && Until(name, kQuotes) >= value;
    const bool own_quotes = IsAnyOf(At(Skip(value, "\\")), kQuotes);
    if (in_quotes && !own_quotes) return ClosingQuote(value, before, At(name - 2) == '\\');
    // No shell has to read such a word, so any character in it is part of the value.
    if (!script_ && name < first_space_ && !IsAnyOf(before, kQuotes)) return text_.size();
    return EndOfShellWord(value);
  }

  // Where the quote starts that ends a string. Inside another string, both ends may be `escaped`.
  std::size_t ClosingQuote(std::size_t at, char quote, bool escaped) const {
    for (; at < text_.size() && text_[at] != quote; ++at) {
      if (text_[at] != '\\') continue;
      if (escaped && At(at + 1) == quote) break;
      if (quote == '"') ++at;
    }
    return std::min(at, text_.size());
  }

  std::size_t EndOfShellWord(const std::size_t start) const {
    std::size_t at = start;
    while (at < text_.size() && !IsAnyOf(text_[at], " \t\r\n;&|")) {
      const bool escaped = text_[at] == '\\';
      const std::size_t width = escaped ? 2 : 1;
      const char quote = At(at + width - 1);
      if (!IsAnyOf(quote, kQuotes)) {
        at += width;
        continue;
      }
      // It closes a string that the name is in too.
      if (IsQuoted(start, quote) && at > start && IsAnyOf(At(at + width), kAfterString)) break;
      at = ClosingQuote(at + width, quote, escaped) + width;
      if (IsAnyOf(At(at), kAfterString)) break;
    }
    return std::min(at, text_.size());
  }

  std::string_view text_;
  bool script_;
  CommandSoFar& so_far_;
  std::size_t first_space_;
  std::string out_;
  std::size_t copied_ = 0;  // The text before this is in `out_`, or is masked.
  bool awaits_value_ = false;
};

}  // namespace

std::string MaskSecrets(std::string_view command) {
  // A program that sets its title pads it with NULs.
  command = command.substr(0, command.find_last_not_of('\0') + 1);
  std::string masked;
  CommandSoFar so_far;
  bool script = !Contains(command, "\0"sv);
  for (bool is_value = false; !command.empty();) {
    const std::string_view word = TakeUntil(command, '\0');
    if (std::exchange(is_value, false) && !LooksLikeOption(word)) {
      masked += kMask;
    } else {
      const std::string text = MaskUrls(word);
      WordMasker masker(text, script, so_far);
      masked += masker.Run();
      is_value = masker.awaits_value();
    }
    script = TakesScript(word);
    if (!command.empty()) masked += ' ';
  }
  return masked;
}

std::string MaskSecrets(const std::vector<std::string>& words) {
  std::string command;
  for (const std::string& word : words) command.append(word).push_back('\0');
  return MaskSecrets(command);
}

}  // namespace stackpoll
