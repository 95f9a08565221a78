#include "symbolize/demangle.h"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace stackpoll {
namespace {

// Rust's older symbols are C++ ones with a hash at the end, and escapes for punctuation.
std::string TidyRustName(std::string name) {
  constexpr std::size_t kHashSize = 3 + 16;
  if (name.size() <= kHashSize) return name;
  const std::size_t hash = name.size() - kHashSize;
  if (name.compare(hash, 3, "::h") != 0 ||
      name.find_first_not_of("0123456789abcdef", hash + 3) != std::string::npos) {
    return name;
  }
  name.erase(hash);
  if (name.starts_with("_$")) name.erase(0, 1);
  constexpr auto kEscapes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"::_$", "::$"},
                                                                    {"..", "::"},
                                                                    {"$LT$", "<"},
                                                                    {"$GT$", ">"},
                                                                    {"$LP$", "("},
                                                                    {"$RP$", ")"},
                                                                    {"$RF$", "&"},
                                                                    {"$BP$", "*"},
                                                                    {"$C$", ","},
                                                                    {"$u20$", " "},
                                                                    {"$u27$", "'"},
                                                                    {"$u2b$", "+"},
                                                                    {"$u3b$", ";"},
                                                                    {"$u3d$", "="},
                                                                    {"$u5b$", "["},
                                                                    {"$u5d$", "]"},
                                                                    {"$u7b$", "{"},
                                                                    {"$u7d$", "}"}});
  for (const auto& [escape, text] : kEscapes) name = ReplaceAll(std::move(name), escape, text);
  return name;
}

// With separate compilation, nvcc puts __nv_static_LENGTH_FILE_ before the names of static kernels.
std::string_view WithoutFilePrefix(std::string_view symbol) {
  constexpr std::string_view kPrefix = "__nv_static_";
  if (!symbol.starts_with(kPrefix)) return symbol;
  const std::string_view rest = symbol.substr(kPrefix.size());
  const std::string_view digits = rest.substr(0, rest.find('_'));
  const std::optional<std::uint16_t> length = ParseInteger<std::uint16_t>(digits);
  const std::size_t name = digits.size() + length.value_or(0) + 2;
  return length && name < rest.size() && rest[name - 1] == '_' ? rest.substr(name) : symbol;
}

}  // namespace

std::string Demangle(std::string_view symbol) {
  symbol = WithoutFilePrefix(symbol);
  constexpr std::array<std::string_view, 8> kSuffixes = {
      "@", ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"};
  for (const std::string_view suffix : kSuffixes) symbol = symbol.substr(0, symbol.find(suffix));
  std::string name{symbol};
  // Without this check a C function named `f` would come out as `float`.
  if (!symbol.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return demangled ? TidyRustName(demangled.get()) : name;
}

}  // namespace stackpoll
