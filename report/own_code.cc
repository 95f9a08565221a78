#include "report/own_code.h"

#include <array>
#include <utility>

#include "base/text.h"
#include "report/names.h"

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
     "/include/cub/", ".cudafe1.", "/.cargo/registry/"});
constexpr auto kSystemLibraries = std::to_array<std::string_view>(
    {"libc.so", "libm.so", "ld-linux", "libstdc++.so", "libgcc_s.so", "libgomp.so", "libcuda.so",
     "libcudart.so", "libcupti.so", "libnvperf_", "libstackpoll-agent.so"});

// Start-up code and the static CUDA runtime are linked into the user's own file.
constexpr auto kGluePrefixes = std::to_array<std::string_view>(
    {"__libc_", "__cuda", "libcudart_static_", "__device_stub__", "__wrapper__device_stub_"});

bool IsSystemPath(std::string_view path) {
  return StartsWithAny(path, kSystemPrefixes) || ContainsAny(path, kSystemParts);
}

bool IsLibraryByDefault(const FrameRow& frame) {
  return frame.cuda_call || IsSystemPath(frame.file) || IsSystemPath(frame.module) ||
         StartsWithAny(BaseName(frame.module), kSystemLibraries) || frame.function == "_start" ||
         frame.function.ends_with("@plt") || StartsWithAny(frame.function, kGluePrefixes);
}

bool Matches(const std::vector<std::string>& globs, const FrameRow& frame) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return NamesPath(glob, frame.file) || NamesPath(glob, frame.module);
  });
}

}  // namespace

OwnCode::OwnCode(const Profile& profile, const AnalysisOptions& options)
    : profile_(profile),
      grain_(options.grain),
      all_frames_(options.all_frames || grain_ == Grain::kModule) {
  for (const FrameRow& frame : profile.frames) {
    if (Matches(options.own_globs, frame)) {
      owners_.push_back(Owner::kUserByRequest);
    } else {
      const bool library = Matches(options.library_globs, frame) || IsLibraryByDefault(frame);
      owners_.push_back(library ? Owner::kLibrary : Owner::kUser);
    }
  }
}

Place OwnCode::RowOf(const FrameRow& frame) const {
  if (grain_ == Grain::kLine) return Place::Of(frame);
  if (grain_ == Grain::kModule || frame.file.empty()) return {.module = frame.module};
  return {.file = frame.file, .line = grain_ == Grain::kFile ? 0 : frame.line};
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
