// Ways to declare an option whose value we parse ourselves, so as to word its errors.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/options/options.h"
#include "cli/options/values.h"

namespace stackpoll {

using Setter = std::function<void(const std::string&)>;

inline CLI::Option* AddValue(CLI::App& app, const std::string& names, const std::string& kind,
                             const std::string& help, const Setter& set) {
  return app.add_option_function<std::string>(names, set, help)->type_name(kind);
}

template <typename Enum>
CLI::Option* AddChoice(CLI::App& app, const std::string& names, const std::string& help, Enum& into,
                       const std::vector<std::pair<std::string, Enum>>& choices) {
  std::string list;
  for (const auto& [name, value] : choices) list += (list.empty() ? "" : "|") + name;
  const std::string option = names.substr(names.rfind("--"));
  return AddValue(app, names, list, help, [&into, choices, option, list](const std::string& text) {
    for (const auto& [name, value] : choices) {
      if (name != text) continue;
      into = value;
      return;
    }
    RejectValue(option, text, "one of " + list);
  });
}

inline void AddRepeated(CLI::App& app, const std::string& name, const std::string& kind,
                        const std::string& help, const Setter& add) {
  const auto add_all = [add](const std::vector<std::string>& values) {
    std::ranges::for_each(values, add);
  };
  app.add_option_function<std::vector<std::string>>(name, add_all, help)
      ->type_name(kind)
      ->allow_extra_args(false);
}

// In either case. They are given in lower case, and without their dots.
inline bool HasExtension(const std::string& name,
                         std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions,
                             [lower = CLI::detail::to_lower(name)](std::string_view one) {
                               return lower.ends_with("." + std::string{one});
                             });
}

}  // namespace stackpoll
