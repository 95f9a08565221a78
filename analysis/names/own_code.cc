#include "analysis/names/own_code.h"

#include <filesystem>
#include <utility>

#include "analysis/names/patterns.h"
#include "analysis/names/short_names.h"
#include "base/text.h"
#include "runtimes/cuda.h"
#include "runtimes/libc.h"
#include "runtimes/library_code.h"
#include "runtimes/python.h"

namespace stackpoll {
namespace {

// As pip and conda install one for each command, such as uvicorn.
bool IsConsoleScript(std::string_view file, const std::set<std::string>& python_folders) {
  const std::filesystem::path path = std::filesystem::path(file).lexically_normal();
  return path.parent_path().filename() == "bin" && path.extension() != ".py" &&
         python_folders.contains(path.parent_path().parent_path() / "lib/");
}

bool IsOwnPythonFile(const FrameRow& frame) {
  return frame.python && !IsInstalled(frame.file) &&
         (!frame.file.starts_with('<') || IsTypedInPython(frame.file));
}

// What is installed beside an interpreter belongs to its packages.
std::set<std::string> PythonLibraryFolders(const Profile& profile) {
  std::set<std::string> folders;
  for (const FrameRow& frame : profile.frames) {
    const std::string_view script = frame.python ? frame.file : std::string_view{};
    if (auto folder = PythonLibraryFolder(script, frame.module))
      folders.insert({*folder, std::filesystem::path(*folder).lexically_normal()});
  }
  return folders;
}

// What only the whole of a profile tells about libraries that are linked into a program.
class LinkedLibraries {
 public:
  explicit LinkedLibraries(const Profile& profile) {
    for (const FrameRow& frame : profile.frames) {
      go_folders_.merge(GoLibraryFolders(frame.function, frame.file));
      if (frame.function == "main" && frame.line > 0) with_lines_.insert(frame.module);
      if (Contains(frame.function, "libc_start_")) with_libc_.insert(frame.module);
    }
  }

  // In a static program that was built with lines, what has none is libc's or another library's.
  bool Hold(const FrameRow& frame) const {
    if (!frame.file.empty()) return StartsWithAny(frame.file, go_folders_);
    return with_lines_.contains(frame.module) && with_libc_.contains(frame.module);
  }

 private:
  std::set<std::string> go_folders_;
  std::set<std::string_view> with_lines_;  // Modules, here and below.
  std::set<std::string_view> with_libc_;
};

bool IsLibraryByDefault(const FrameRow& frame, const std::set<std::string>& python_folders,
                        bool has_script) {
  if (frame.python && IsConsoleScript(frame.file, python_folders)) return true;
  // Without a script, "<string>" is the program of `python -c`.
  if (frame.python) return !IsOwnPythonFile(frame) && (has_script || frame.file != "<string>");
  return frame.cuda_call || IsAddedLeaf(frame.function) || frame.function == kUnknownCaller ||
         StartsWithAny(frame.module, python_folders) ||
         IsLibraryCode(frame.function, frame.file, frame.module);
}

bool Matches(const std::vector<std::string>& globs, const FrameRow& frame) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return NamesPath(glob, frame.file) || (!frame.python && NamesPath(glob, frame.module));
  });
}

bool IsNamedIn(std::string_view stub, std::string_view function) {
  const std::string name = ShortName(function);
  return Contains(stub, std::string_view{name}.substr(name.rfind(':') + 1));
}

}  // namespace

OwnCode::OwnCode(const Profile& profile, const AnalysisOptions& options)
    : profile_(profile),
      grain_(options.grain),
      all_frames_(options.all_frames || grain_ == Grain::kModule),
      stand_ins_(profile) {
  const LinkedLibraries linked(profile);
  const std::set<std::string> python_folders = PythonLibraryFolders(profile);
  const bool has_script = std::ranges::any_of(profile.frames, IsOwnPythonFile);
  for (const FrameRow& frame : profile.frames) {
    if (Matches(options.own_globs, frame)) {
      owners_.push_back(Owner::kUserByRequest);
    } else {
      const bool library = Matches(options.library_globs, frame) || linked.Hold(frame) ||
                           stand_ins_.IsOfRuntime(frame) ||
                           IsLibraryByDefault(frame, python_folders, has_script);
      owners_.push_back(library ? Owner::kLibrary : Owner::kUser);
    }
  }
}

Place OwnCode::RowOf(const FrameRow& frame) const {
  if (grain_ == Grain::kLine) {
    std::optional<Place> stand_in = all_frames_ ? std::nullopt : stand_ins_.For(frame);
    return stand_in ? std::move(*stand_in) : Place::Of(frame);
  }
  if (grain_ == Grain::kModule || frame.file.empty()) return {.module = frame.module};
  return {.file = frame.file, .line = grain_ == Grain::kFile ? 0 : frame.line};
}

void KeepTelling(Frames& frames) {
  const auto keep = [&](const auto& is_kept) {
    if (std::ranges::none_of(frames, is_kept)) return false;
    std::erase_if(frames, [&](const FrameRow* frame) {
      return !is_kept(frame) && !IsAddedLeaf(frame->function);
    });
    return true;
  };
  const auto is_named = [](const FrameRow* frame) {
    return !frame->function.empty() && frame->function != kUnknownCaller;
  };
  if (keep([](const FrameRow* frame) { return frame->python; })) {
    keep([](const FrameRow* frame) { return !frame->file.starts_with("<frozen importlib"); });
    return;
  }
  if (!keep([&](const FrameRow* frame) {
        return is_named(frame) && !IsLibcOrVdso(frame->module) && !IsLinkerGlue(frame->function);
      }))
    keep([](const FrameRow* frame) {
      return !IsLibcOrVdso(frame->module) && !IsLinkerGlue(frame->function);
    });
}

const FrameRow* UnknownCallerOf(const Profile& profile, Id stack) {
  if (stack == kNoId) return nullptr;
  while (profile.stacks[Index(stack)].caller != kNoId) stack = profile.stacks[Index(stack)].caller;
  const FrameRow& root = profile.frames[Index(profile.stacks[Index(stack)].frame)];
  return root.function == kUnknownCaller ? &root : nullptr;
}

bool DropCudaCall(Frames& frames) {
  const auto call =
      std::find_if(frames.rbegin(), frames.rend(), [](auto* frame) { return frame->cuda_call; });
  const bool found = call != frames.rend();
  frames.erase(frames.begin(), call.base());
  return found;
}

Frames OwnCode::Shown(Id stack, bool all) const {
  Frames frames = all ? FramesOf(profile_, stack) : Own(stack);
  // Of a program that is all packages, their Python is still more to the point than what it calls.
  if (all && !all_frames_ && std::ranges::any_of(frames, &FrameRow::python)) KeepTelling(frames);
  if (all || stack == kNoId || grain_ != Grain::kLine) return frames;
  // The code of another language that is on this stack has no name, and its time must have a row.
  if (frames.empty()) {
    const Frames whole = FramesOf(profile_, stack);
    const auto runtime = std::ranges::find_if(
        whole, [this](auto* one) { return stand_ins_.RuntimeOf(*one) != nullptr; });
    if (runtime != whole.end()) frames.push_back(*runtime);
  }
  const FrameRow& leaf = profile_.frames[Index(profile_.stacks[Index(stack)].frame)];
  if (IsAddedLeaf(leaf.function) && !IsOwn(leaf)) frames.insert(frames.begin(), &leaf);
  if (const FrameRow* root = UnknownCallerOf(profile_, stack)) frames.push_back(root);
  return frames;
}

Frames OwnCode::Own(Id stack) const {
  Frames own;
  std::string_view callee;
  for (const FrameRow* frame : FramesOf(profile_, stack)) {
    // nvcc gives each kernel a host function of the same name and line, which only launches it.
    // Without -g, there is no sign of one that has been inlined.
    const std::string_view stub = std::exchange(callee, frame->function);
    if (IsDeviceStub(stub) && IsNamedIn(stub, frame->function)) continue;
    // What a CUDA entry point calls is the runtime's, though it is in the user's file.
    if (frame->cuda_call) {
      std::erase_if(own, [this](auto* f) { return owners_[Index(f->id)] == Owner::kUser; });
    }
    if (owners_[Index(frame->id)] != Owner::kLibrary) own.push_back(frame);
  }
  return own;
}

}  // namespace stackpoll
