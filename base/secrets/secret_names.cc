#include "base/secrets/secret_names.h"

#include <array>
#include <cctype>
#include <vector>

#include "base/text.h"

namespace stackpoll {
namespace {

// The lists below are words with a space on both sides.
bool Lists(std::string_view list, std::string_view word) {
  return Contains(list, std::string{" "}.append(word).append(" "));
}

// These make a secret wherever they are in a name, also as the end of a word such as PGPASSWORD.
constexpr auto kAlwaysSecret = std::to_array<std::string_view>(
    {"password", "passwords", "passwd", "passw", "pswd", "pword", "passphrase", "passcode",
     "secret", "secrets", "credential", "credentials", "authorization"});

// These have other meanings. They count at the end of a name, or after one of kGrants.
constexpr auto kOftenSecret =
    std::to_array<std::string_view>({"token", "key", "pass", "pwd", "auth"});
constexpr std::string_view kSecretAtTheEnd =
    " pw pat jwt psk otp bearer cookie creds sig signature webhook ";
constexpr std::string_view kGrants =
    " api access admin app auth bearer client db encryption github gitlab hf key license master "
    "oauth private refresh require root secret session signing ssh store user vault wandb ";

// What comes before one of kOftenSecret in its other meanings.
constexpr std::string_view kOtherMeanings =
    " backward batch bos cache cls column content context data decode dedup dict end eod eos eot "
    "first foreign forward group high hot image index input join json jsonl label last low mask "
    "max meta metric min multi n new next num one output pad partition per prefill primary prompt "
    "pub public second sep shard single sort special split start stop target text total two unk ";

// A name that ends in one of these is about a secret, and does not hold it.
constexpr std::string_view kAttributes =
    " algorithm arn backend bits bytes cmd command count dir directory enabled endpoint env expiry "
    "fd file filename format header helper length len lifetime limit location method mode name "
    "path policy prompt provider required size source stdin timeout ttl type uri url user "
    "username var version ";

// One that starts with one of these takes no value.
constexpr std::string_view kSwitches = " disable enable no skip ";

// And these change nothing: API_KEY_PROD.
constexpr std::string_view kVariants = " b64 base64 dev hex new old prod str string test value ";

bool IsLetter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
bool IsCapital(char c) { return std::isupper(static_cast<unsigned char>(c)) != 0; }
bool IsLetterOrDigit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// In lower case, and without the digits at the name's end.
std::vector<std::string> WordsOfName(std::string_view name) {
  std::vector<std::string> words;
  char previous = '-';
  for (const char c : name) {
    if (IsLetterOrDigit(c)) {
      const bool hump = IsCapital(c) && !IsCapital(previous);
      if (hump || !IsLetterOrDigit(previous)) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    }
    previous = c;
  }
  while (!words.empty() && (Lists(kVariants, words.back()) || !IsLetter(words.back().back()))) {
    std::string& last = words.back();
    if (Lists(kVariants, last) || last.size() == 1) {
      words.pop_back();
    } else {
      last.pop_back();
    }
  }
  return words;
}

bool IsSecretWord(std::string_view word, std::string_view before, bool last) {
  const auto ends_in = [&](std::string_view end) { return word.ends_with(end); };
  if (std::ranges::any_of(kAlwaysSecret, ends_in)) return true;
  if (last && Lists(kSecretAtTheEnd, word)) return true;
  // As in --api-keys, which --max-tokens is not.
  const bool plural = word == "keys" || word == "tokens" || word == "apikeys";
  if (plural) word.remove_suffix(1);
  const auto* noun = std::ranges::find_if(kOftenSecret, ends_in);
  if (noun == kOftenSecret.end()) return false;
  if (word != *noun) {
    before = word.substr(0, word.size() - noun->size());
    // Of the words that end like this, few but "monkey" and "bypass" are English.
    if (*noun == "key" || *noun == "pass") return Lists(kGrants, before);
  }
  return Lists(kGrants, before) || (last && !plural && !Lists(kOtherMeanings, before));
}

}  // namespace

bool IsSecretName(std::string_view name) {
  if (name == "PWD" || name == "OLDPWD") return false;
  if (name.starts_with("-D")) name.remove_prefix(2);
  const std::vector<std::string> words = WordsOfName(name);
  if (words.empty() || Lists(kSwitches, words.front()) || Lists(kAttributes, words.back()))
    return false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (IsSecretWord(words[i], i > 0 ? std::string_view{words[i - 1]} : "-", i + 1 == words.size()))
      return true;
  }
  return false;
}

bool IsWellKnownToken(std::string_view text) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"hf_", "sk-", "sk_live_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "nvapi-",
       "xoxb-", "xoxp-", "AKIA", "AIza", "eyJ"});
  constexpr std::ptrdiff_t kShortest = 20;
  // Such as hf_Meta-Llama-3-8B-Instruct are names.
  constexpr std::size_t kOneRun = 20;
  if (text.starts_with("hf_") && !std::ranges::all_of(text.substr(3, kOneRun), IsLetterOrDigit))
    return false;
  // A name such as sk-learn-with-many-trees has no capitals.
  return StartsWithAny(text, kPrefixes) && std::ssize(text) >= kShortest &&
         std::ranges::count_if(text, IsCapital) >= 4;
}

}  // namespace stackpoll
