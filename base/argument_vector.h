#pragma once

#include <string>
#include <vector>

namespace stackpoll {

// `words` as exec(3) takes them. It points into them, and nothing may write through it.
inline std::vector<char*> ArgumentVector(const std::vector<std::string>& words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  return arguments;
}

}  // namespace stackpoll
