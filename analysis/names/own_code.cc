#include "analysis/names/own_code.h"

#include <array>
#include <utility>

#include "analysis/names/patterns.h"
#include "base/text.h"

namespace stackpoll {
namespace {

constexpr auto kSystemPrefixes = std::to_array<std::string_view>(
    {"/usr/lib", "/lib/", "/lib64/", "/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/", "/usr/include/",
     "/usr/local/lib", "/usr/local/include/", "/usr/local/cuda", "/usr/local/nvidia/", "/opt/cuda",
     "/opt/nvidia/", "/rustc/", "[vdso]"});

// These can be installed anywhere.
constexpr auto kSystemParts = std::to_array<std::string_view>(
    {"/site-packages/", "/dist-packages/", "/include/c++/", "/lib/gcc/", "/lib/clang/",
     "-linux/include/", "/include/crt/", "/include/cccl/", "/include/cuda_", "/include/thrust/",
     "/include/cub/", ".cudafe1.", "/.cargo/registry/", "/lib/python3", "/lib64/python3"});
constexpr auto kSystemLibraries = std::to_array<std::string_view>(
    {"libc.so",     "libm.so",      "ld-linux",     "libstdc++.so", "libgcc_s.so",
     "libgomp.so",  "libomp.so",    "libiomp5.so",  "libmpi",       "libopen-pal",
     "libopen-rte", "libpmix",      "mca_",         "libucp.so",    "libucs.so",
     "libuct",      "libfabric.so", "libOpenCL.so", "libpocl",      "libnccl.so",
     "libcuda.so",  "libcudart.so", "libcupti.so",  "libnvperf_",   "libstackpoll-agent.so"});

// Start-up code and the static CUDA runtime are linked into the user's own file.
constexpr auto kGluePrefixes = std::to_array<std::string_view>(
    {"__libc_", "__cuda", "libcudart_static_", "__device_stub__", "__wrapper__device_stub_"});

bool IsSystemPath(std::string_view path) {
  return StartsWithAny(path, kSystemPrefixes) || ContainsAny(path, kSystemParts);
}

bool IsPythonItself(std::string_view module) {
  return BaseName(module).starts_with("python3") || BaseName(module).starts_with("libpython");
}

// Python that is typed in has no file, like the code that libraries generate.
constexpr auto kTypedIn =
    std::to_array<std::string_view>({"<stdin>", "<python-input", "<ipython-input"});

bool IsOwnPythonFile(const FrameRow& frame) {
  return frame.python && !IsSystemPath(frame.file) &&
         (!frame.file.starts_with('<') || StartsWithAny(frame.file, kTypedIn));
}

// What is installed beside an interpreter, as conda's BLAS is, belongs to its packages.
std::set<std::string> PythonLibraryFolders(const Profile& profile) {
  std::set<std::string> folders;
  for (const FrameRow& frame : profile.frames) {
    const std::size_t stdlib = frame.python ? frame.file.rfind("/lib/python3") : std::string::npos;
    if (stdlib != std::string::npos) folders.insert(frame.file.substr(0, stdlib) + "/lib/");
    if (!IsPythonItself(frame.module)) continue;
    for (const char* folder : {"/bin/python", "/lib/libpython"}) {
      const std::size_t at = frame.module.rfind(folder);
      if (at != std::string::npos) folders.insert(frame.module.substr(0, at) + "/lib/");
    }
  }
  return folders;
}

bool IsLibraryByDefault(const FrameRow& frame, const std::set<std::string>& python_folders,
                        bool has_script) {
  // Without a script, "<string>" is the program of `python -c`.
  if (frame.python) return !IsOwnPythonFile(frame) && (has_script || frame.file != "<string>");
  return IsPythonItself(frame.module) || StartsWithAny(frame.module, python_folders) ||
         frame.cuda_call || IsSystemPath(frame.file) || IsSystemPath(frame.module) ||
         StartsWithAny(BaseName(frame.module), kSystemLibraries) || frame.function == "_start" ||
         frame.function.ends_with("@plt") || StartsWithAny(frame.function, kGluePrefixes);
}

bool Matches(const std::vector<std::string>& globs, const FrameRow& frame) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return NamesPath(glob, frame.file) || (!frame.python && NamesPath(glob, frame.module));
  });
}

}  // namespace

OwnCode::OwnCode(const Profile& profile, const AnalysisOptions& options)
    : profile_(profile),
      grain_(options.grain),
      all_frames_(options.all_frames || grain_ == Grain::kModule) {
  const std::set<std::string> python_folders = PythonLibraryFolders(profile);
  const bool has_script = std::ranges::any_of(profile.frames, IsOwnPythonFile);
  for (const FrameRow& frame : profile.frames) {
    if (Matches(options.own_globs, frame)) {
      owners_.push_back(Owner::kUserByRequest);
    } else {
      const bool library = Matches(options.library_globs, frame) ||
                           IsLibraryByDefault(frame, python_folders, has_script);
      owners_.push_back(library ? Owner::kLibrary : Owner::kUser);
    }
  }
}

Place OwnCode::RowOf(const FrameRow& frame) const {
  if (grain_ == Grain::kLine) return Place::Of(frame);
  if (grain_ == Grain::kModule || frame.file.empty()) return {.module = frame.module};
  return {.file = frame.file, .line = grain_ == Grain::kFile ? 0 : frame.line};
}

Frames OwnCode::Shown(Id stack, bool all) const {
  if (!all) return Own(stack);
  Frames frames = FramesOf(profile_, stack);
  // Of a program that is all packages, their Python is still more to the point than what it calls.
  if (!all_frames_ && std::ranges::any_of(frames, &FrameRow::python)) {
    std::erase_if(frames, [](const FrameRow* frame) { return !frame->python; });
  }
  return frames;
}

Frames OwnCode::Own(Id stack) const {
  Frames own;
  bool called_stub = false;
  for (const FrameRow* frame : FramesOf(profile_, stack)) {
    // nvcc gives each kernel a host function of the same name and line, which only launches it.
    const bool launches_kernel =
        std::exchange(called_stub, Contains(frame->function, "__device_stub_"));
    if (launches_kernel) continue;
    // What a CUDA entry point calls is the runtime's, though it is in the user's file.
    if (frame->cuda_call) {
      std::erase_if(own, [this](auto* f) { return owners_[Index(f->id)] == Owner::kUser; });
    }
    if (owners_[Index(frame->id)] != Owner::kLibrary) own.push_back(frame);
  }
  return own;
}

}  // namespace stackpoll
