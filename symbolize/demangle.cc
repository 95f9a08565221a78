#include "symbolize/demangle.h"

#include <cxxabi.h>

#include <array>
#include <cstdlib>
#include <memory>

namespace stackpoll {

std::string Demangle(std::string_view symbol) {
  constexpr std::array<std::string_view, 8> kSuffixes = {
      "@", ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".localalias"};
  for (const std::string_view suffix : kSuffixes) symbol = symbol.substr(0, symbol.find(suffix));
  std::string name{symbol};
  // Without this check a C function named `f` would come out as `float`.
  if (!symbol.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return demangled ? demangled.get() : name;
}

}  // namespace stackpoll
