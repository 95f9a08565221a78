#include "gpu/installation.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/error.h"
#include "base/files.h"

namespace stackpoll {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBuildTimeCupti = STACKPOLL_CUPTI_DIRECTORY;

void AddCuptiIn(const fs::path& directory, std::vector<std::string>& paths) {
  std::error_code error;
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    if (fs::exists(directory / name, error)) paths.push_back(directory / name);
  }
}

}  // namespace

std::string FindAgent() {
  // The build tree has the same layout as an installation.
  const fs::path agent = (fs::read_symlink("/proc/self/exe").parent_path() /
                          STACKPOLL_AGENT_FROM_BIN / STACKPOLL_AGENT_FILE)
                             .lexically_normal();
  if (access(agent.c_str(), R_OK) == 0) return agent;
  if (kBuildTimeCupti.empty()) {
    throw Error("this stackpoll was built without the CUDA toolkit",
                "rebuild it with nvcc and CUPTI installed");
  }
  throw Error(fmt::format("cannot read the GPU agent {}: {}", agent.string(), ErrnoText()),
              "install stackpoll again, and move its bin and lib folders together");
}

std::vector<std::string> CuptiCandidates(const MemoryMap& target) {
  const auto mapped = [&](std::string_view prefix) {
    return target.FindModule([&](std::string_view name) { return name.starts_with(prefix); });
  };
  if (const Mapping* cupti = mapped("libcupti.so")) return {cupti->module->path()};
  if (const auto chosen = Environment("STACKPOLL_CUPTI")) return {fs::absolute(*chosen)};

  std::vector<std::string> paths;
  if (const Mapping* runtime = mapped("libcudart.so")) {
    AddCuptiIn(fs::path(runtime->module->path()).parent_path(), paths);
  }
  for (const std::string& toolkit :
       {Environment("CUDA_HOME").value_or("/usr/local/cuda"), std::string{"/usr/local/cuda"}}) {
    AddCuptiIn(fs::path(toolkit) / "lib64", paths);
    AddCuptiIn(fs::path(toolkit) / "extras/CUPTI/lib64", paths);
  }
  if (!kBuildTimeCupti.empty()) AddCuptiIn(kBuildTimeCupti, paths);
  paths.insert(paths.end(), {"libcupti.so.13", "libcupti.so.12"});
  return paths;
}

}  // namespace stackpoll
