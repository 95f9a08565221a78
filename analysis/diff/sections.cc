#include "analysis/diff/sections.h"

#include <fmt/format.h>

#include "analysis/missing_lines.h"
#include "analysis/names/names.h"
#include "base/text.h"

namespace stackpoll {
namespace {

using FramePairs = std::set<std::pair<const FrameRow*, const FrameRow*>>;  // Caller and callee.

void AddCalls(const Frames& frames, FramePairs& calls) {
  for (std::size_t i = 1; i < frames.size(); ++i) calls.emplace(frames[i], frames[i - 1]);
}

// Where launches differ in shape, a few may be an unfair choice among them.
double MeanNsOf(const KernelReport& kernel, double traced_s) {
  constexpr double kFewestMixedLaunches = 200;
  double launches_per_s = 0;
  double ns_per_s = 0;
  for (const KernelShape& shape : kernel.shapes) {
    launches_per_s += shape.launches_per_s;
    ns_per_s += shape.launches_per_s * shape.mean_ns;
  }
  const bool fair = kernel.shapes.size() == 1 || launches_per_s * traced_s >= kFewestMixedLaunches;
  return fair && launches_per_s > 0 ? ns_per_s / launches_per_s : 0;
}

class SectionMaker {
 public:
  SectionMaker(const Analysis& analysis, const LineMatcher& lines, const FunctionMatcher& functions,
               LineMatcher::Side side, const std::set<std::string>& other_programs)
      : analysis_(analysis),
        report_(analysis.report()),
        lines_(lines),
        side_(side),
        renamed_(FindRenamed(other_programs)) {
    // Two that are defined by the same text go by their order.
    std::set<std::string> taken;
    for (const Function& function : analysis.functions().all()) {
      std::string key = "function " + functions.KeyOf(function, lines, side);
      while (!taken.insert(key).second) key += '\n';
      function_keys_[{function.name, function.module, function.file, function.line}] =
          std::move(key);
    }
  }

  Sections Run() const {
    Sections sections;
    std::vector<const GroupReport*> groups = report_.GroupsInView(true);
    for (const GroupReport* group : groups) {
      std::string key = KeyOf(*group);
      while (sections.contains(key)) key += '\n';
      sections[key] = OfGroup(*group);
    }
    for (const GpuReport& gpu : report_.gpus)
      sections[fmt::format("GPU {}", gpu.gpu.id)] = OfGpu(gpu);
    return sections;
  }

 private:
  const std::string& ProgramOf(const GroupReport& group) const {
    return analysis_.group(group.id).kind_name;
  }

  // Of the programs that the other side lacks, the busiest is taken to have another name there.
  std::optional<std::string> FindRenamed(const std::set<std::string>& others) const {
    std::optional<std::string> renamed;
    std::pair<bool, double> most;
    for (const GroupReport& group : report_.groups) {
      const std::pair busy{!group.idle, group.StateShare(state::kCpu).fraction *
                                            static_cast<double>(group.thread_samples)};
      if (!others.contains(ProgramOf(group)) && (!renamed || busy > most))
        std::tie(renamed, most) = std::pair{ProgramOf(group), busy};
    }
    return renamed;
  }

  // A thread that has not named itself has the name of the program's file, which may differ.
  std::string KeyOf(const GroupReport& group) const {
    const std::string program = ProgramOf(group) == renamed_ ? "" : " in " + ProgramOf(group);
    if (group.main) return "main" + program;
    const std::vector<ThreadRow>& threads = analysis_.profile().threads;
    const ThreadGroup& members = analysis_.group(group.id);
    const std::string& name = threads[Index(members.threads[0])].name;
    const bool unnamed =
        std::ranges::any_of(threads, [&](const ThreadRow& t) { return t.main && t.name == name; });
    return (unnamed ? "entry " + group.entry : "thread " + members.local_name) + program;
  }

  std::string KeyOf(const Place& place, const std::string& kernel = "") const {
    return "line " + kernel + lines_.KeyOf(place, side_);
  }

  template <typename AnyFunction>
  const std::string& KeyOfFunction(const std::string& name, const AnyFunction& function) const {
    return function_keys_.at({name, function.module, function.file, function.line});
  }

  void AddLine(Section& section, DiffRow row, const Place& place, const Share& share) const {
    row.place = place;
    row.source = Trim(report_.SourceOf(place));
    section.rows[KeyOf(place, row.kernel)] = {&Diff::lines, row, share};
  }

  void AddCallees(const GroupReport& group, Section& section) const {
    FramePairs shown;
    FramePairs all;
    for (const Id stack : analysis_.group(group.id).stacks) {
      AddCalls(analysis_.Shown(group.id, stack), shown);
      AddCalls(FramesOf(analysis_.profile(), stack), all);
    }
    const auto line = [&](const FrameRow* frame) {
      return KeyOf(analysis_.own_code().RowOf(*frame));
    };
    const auto function = [&](const FrameRow* frame) {
      return KeyOfFunction(frame->function, analysis_.functions().Of(*frame));
    };
    for (const auto& [caller, callee] : shown) section.callees[line(caller)].insert(line(callee));
    for (const auto& [caller, callee] : all)
      section.callees[function(caller)].insert(function(callee));
  }

  Section OfGroup(const GroupReport& group) const {
    Section section{.label = GroupLabel(group),
                    .idle = group.idle,
                    .threads = static_cast<double>(group.thread_samples) /
                               static_cast<double>(report_.host_samples),
                    .selected = 1 - group.StateShare(kFilteredOut).fraction,
                    .has_lines = ShareWithoutLines(group) < 0.5,
                    .absent = analysis_.estimator().OfInstants(Hits{}, group.trials)};
    const DiffRow in_group{.group = group.name, .group_label = section.label};
    for (const LineShare& line : group.lines) AddLine(section, in_group, line.place, line.total);
    for (const FunctionShare& function : group.functions) {
      DiffRow row = in_group;
      row.place = {function.file, function.line, function.function};
      row.module = function.module;
      row.qualifier = function.qualifier;
      section.rows[function.function == kImport ? function.function
                                                : KeyOfFunction(function.function, function)] = {
          &Diff::functions, row, function.total};
    }
    AddCallees(group, section);
    return section;
  }

  Section OfGpu(const GpuReport& gpu) const {
    Section section{.label = fmt::format("GPU {}", gpu.gpu.id),
                    .on_gpu = true,
                    .selected = 0,
                    .absent = analysis_.estimator().OfInstants(0, gpu.samples)};
    section.has_kernels = gpu.is_traced();
    section.absent.high = gpu.is_traced() ? gpu.unknown.high : 1;
    const DiffRow on_gpu{.group = section.label, .group_label = section.label, .on_gpu = true};
    const auto add_operation = [&](const std::string& name, const Share& share, double mean_ns) {
      DiffRow row = on_gpu;
      row.place.function = name;
      section.rows["kernel " + name] = {&Diff::kernels, row, share, mean_ns};
      section.selected += share.fraction;
    };
    for (const CopyReport& copy : gpu.copies) add_operation(copy.name, copy.share, 0);
    const double traced_s = static_cast<double>(report_.run.duration_ns) / 1e9 *
                            static_cast<double>(gpu.samples) / static_cast<double>(report_.samples);
    for (const KernelReport& kernel : gpu.kernels) {
      add_operation(kernel.name, kernel.total, MeanNsOf(kernel, traced_s));
      DiffRow in_kernel = on_gpu;
      in_kernel.kernel = kernel.name;
      bool divided = false;
      for (const KernelLine& line : kernel.lines) {
        divided |= line.place.has_source();
        if (line.place.has_source()) AddLine(section, in_kernel, line.place, line.total);
      }
      if (!divided) section.undivided.insert(kernel.name);
    }
    return section;
  }

  const Analysis& analysis_;
  const Report& report_;
  const LineMatcher& lines_;
  LineMatcher::Side side_;
  std::optional<std::string> renamed_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view, std::int64_t>,
           std::string>
      function_keys_;
};

}  // namespace

void FunctionMatcher::Add(const Profile& run) {
  const Functions functions(run);
  for (std::size_t i = 1; i < functions.all().size(); ++i) {
    const Function& one = functions.all()[i - 1];
    const Function& next = functions.all()[i];
    if (one.name != next.name) continue;
    (one.module != next.module ? by_module_ : (one.file != next.file ? by_file_ : by_line_))
        .insert(one.name);
  }
}

std::string FunctionMatcher::KeyOf(const Function& function, const LineMatcher& lines,
                                   LineMatcher::Side side) const {
  const bool by_line = by_line_.contains(function.name);
  const bool by_file = by_line || by_file_.contains(function.name);
  return lines.KeyOf({by_file ? function.file : "", by_line ? function.line : 0, function.name,
                      by_module_.contains(function.name) ? function.module : ""},
                     side);
}

Sections SectionsOf(const Analysis& analysis, const LineMatcher& lines,
                    const FunctionMatcher& functions, LineMatcher::Side side,
                    const std::set<std::string>& other_programs) {
  return SectionMaker(analysis, lines, functions, side, other_programs).Run();
}

}  // namespace stackpoll
