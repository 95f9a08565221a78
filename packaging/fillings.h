// What goes in place of each @NAME@ of the templates in this folder.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/options/synopsis.h"

namespace stackpoll {

using Fillings = std::map<std::string, std::string>;

Fillings ManFillings(const std::vector<CommandSynopsis>& commands);
Fillings BashFillings(const std::vector<CommandSynopsis>& commands);
Fillings ZshFillings(const std::vector<CommandSynopsis>& commands);

// What a shell can offer as a value.
enum class Offer { kNothing, kChoices, kFiles, kFolders, kPids };

inline Offer OfferFor(const OptionSynopsis& option) {
  if (option.value.find('|') != std::string::npos) return Offer::kChoices;
  if (option.value == "FILE" || option.value == "OUT") return Offer::kFiles;
  if (option.value == "DIR") return Offer::kFolders;
  return option.value.starts_with("PID") ? Offer::kPids : Offer::kNothing;
}

}  // namespace stackpoll
