#include "report/text/verdict_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "analysis/names/names.h"
#include "analysis/names/short_names.h"
#include "base/terminal_text.h"
#include "base/text.h"
#include "report/text/amounts.h"
#include "report/text/dump_words.h"
#include "report/text/kernel_text.h"
#include "report/text/page.h"
#include "report/text/rank_sentences.h"
#include "report/text/subjects.h"
#include "runtimes/pytorch.h"

namespace stackpoll {
namespace {

// Rounded up to two digits.
double Roughly(double count) {
  const double unit = std::pow(10, std::max(std::floor(std::log10(count)) - 1, 0.0));
  return std::ceil(count / unit) * unit;
}

std::string StoppedSentence(const Report& report, const Verdict& verdict) {
  const std::string share = Page::FormatShare(verdict.causes[0].share);
  const GroupReport& group = report.groups[verdict.group];
  const GroupReport& last = verdict.chain.size() > 1 ? report.GroupOf(verdict.chain.back()) : group;
  const std::string pid = last.processes.size() == 1
                              ? fmt::format(" {}", report.processes[Index(last.processes[0])].pid)
                              : "";
  if (last.processes == group.processes) {
    return fmt::format(
        "The process is stopped, as by Ctrl-Z, for {} of the time. `kill -CONT{}` resumes it.",
        share, pid);
  }
  return fmt::format(
      "For {} of its time, {} waits for a process that is stopped, as by Ctrl-Z: {}. `kill "
      "-CONT{}` resumes it.",
      share, Subject(group), KeepStart(last.program, 40), pid);
}

std::string CauseSentence(const Report& report, const Verdict& verdict) {
  const std::string subject = Subject(report.groups[verdict.group]);
  const auto spent = [&](std::size_t i, std::string_view of) {
    // Copies and NCCL's kernels are on the GPU too, and the table has one figure for all.
    const auto& [name, share] = verdict.causes[i];
    const bool on_gpu = name == DescribeState(state::kGpuWait).cause.name;
    return fmt::format("{}{} {}", Page::FormatShare(on_gpu ? verdict.gpu_waits : share), of,
                       DescribeCause(name).activity);
  };
  if (verdict.saturated_gpu) {
    const GpuReport& gpu = report.gpus[*verdict.saturated_gpu];
    return fmt::format("Bound by {}: GPU {} is busy for {} of the wall time.",
                       DescribeCause(verdict.bound_by).bound_by, gpu.gpu.id,
                       Page::FormatShare(gpu.busy));
  }
  if (verdict.bound_by == kStoppedCause.name) return StoppedSentence(report, verdict);
  if (const Finding* tiny = verdict.Found(finding::kTinyKernels)) {
    return fmt::format(
        "Bound by launches: {} spends {} of its time on lines that launch small kernels{}.",
        subject, Page::FormatShare(tiny->share),
        tiny->per_second > 0 ? fmt::format(", about {} a second", TwoDigits(tiny->per_second))
                             : "");
  }
  if (verdict.loop_is_idle) {
    return fmt::format(
        "The event loop of {} is idle for {} of its time: it waits for requests, or for what its "
        "tasks await.",
        subject, Page::FormatShare(verdict.causes[0].share));
  }
  if (!verdict.bound_by.empty()) {
    constexpr double kMuchInKernel = 0.2;
    const Share& system = report.groups[verdict.group].system;
    const bool in_kernel =
        verdict.bound_by == DescribeState(state::kCpu).cause.name && system.low > kMuchInKernel;
    return fmt::format(
        "Bound by {}: {} spends {}{}.", DescribeCause(verdict.bound_by).bound_by, subject,
        spent(0, " of its time"),
        in_kernel ? fmt::format(", and {} inside the kernel", Page::FormatShare(system)) : "");
  }
  return fmt::format("No one cause is shown to set the pace: {} spends {}{}.", subject,
                     spent(0, " of its time"),
                     verdict.causes.size() > 1 ? " and " + spent(1, "") : "");
}

std::string LeadSentence(const Place& top, const Lead& lead) {
  const bool alike = ShortLabel(top) == ShortLabel(lead.runner_up);
  const std::string runner_up =
      alike ? fmt::format("the same line of {} in {}",
                          KeepStart(DisplayName(lead.runner_up.function), 40),
                          KeepEnd(lead.runner_up.file, 30))
            : KeepEnd(ShortLabel(lead.runner_up), 40);
  if (!lead.samples_needed) return fmt::format("{} may cost as much.", runner_up);
  return fmt::format("{} may cost as much; about {:.0f} samples would tell them apart.", runner_up,
                     Roughly(*lead.samples_needed));
}

std::string CoresSentence(const Report& report, Id id) {
  const ProcessRow& process = report.processes[Index(id)];
  if (process.quota_millicores &&
      *process.quota_millicores < 1000 * process.cores.value_or(INT32_MAX)) {
    return fmt::format("Its control group has a CPU quota of {:g} cores.",
                       static_cast<double>(*process.quota_millicores) / 1000);
  }
  if (!process.cores) return "";
  return fmt::format("Its affinity allows it {}.", Plural(*process.cores, "core"));
}

// For a library's line, whose function says more than its text.
std::string NameInLibrary(const Place& place) {
  if (const std::string_view name = OperatorOf(place.function); !name.empty())
    return fmt::format("the operator aten::{}", name);
  const std::string function = KeepStart(DisplayName(FunctionOrOffset(place)), 50);
  return place.file.empty() ? function
                            : fmt::format("{} ({})", function, KeepEnd(Location(place), 30));
}

std::string NameParty(const Report& report, const Party& party) {
  const GroupReport& group = report.GroupOf(party);
  const WaitLink& link = party.link;
  if (link.kind == party_kind::kLock)
    return fmt::format("{} that {} holds", link.noun.empty() ? "a lock" : link.noun,
                       Subject(group));
  // A group of threads can have those that manage the pool too.
  if (!link.noun.empty())
    return group.main ? Plural(group.threads, link.noun) : fmt::format("{}s", link.noun);
  if (link.kind == party_kind::kThread || !group.main) return Subject(group);
  const std::string name = KeepStart(group.program, 40);
  return group.threads > 1 ? fmt::format("{} processes of {}", group.threads, name)
                           : fmt::format("the process {}", name);
}

std::string LayerKindsSentence(const std::vector<NamedShare>& kinds) {
  std::vector<std::string> parts;
  for (const auto& [name, share] : std::span{kinds}.first(std::min<std::size_t>(kinds.size(), 3)))
    parts.push_back(fmt::format("{} {}", KeepEnd(name, 40), Page::FormatShare(share)));
  return fmt::format("In the model's layers: {} (--by layer).", fmt::join(parts, ", "));
}

void AddHostSentences(const Report& report, const Verdict& verdict,
                      std::vector<std::string>& sentences) {
  const std::vector<Party>& chain = verdict.chain;
  const std::string subject = Subject(report.groups[verdict.group]);
  const Place& place = chain.back().place;
  const bool garbage = place.function == kGarbageCollection;
  const bool in_library = verdict.caller && !verdict.inside && !garbage;
  const std::string top = in_library ? NameInLibrary(place) : Quote(report, place);
  std::string called;
  if (verdict.caller) {
    called = garbage && !verdict.inside ? ", set off most by " + Quote(report, *verdict.caller)
                                        : ", called by " + NameInLibrary(*verdict.caller);
  }
  for (std::size_t i = 1; i < chain.size(); ++i) {
    const std::string waits = fmt::format(
        "{}waits for {}", chain[i].link.guessed ? "probably " : "", NameParty(report, chain[i]));
    sentences.push_back(
        i == 1 ? fmt::format("For {} of the time of {}, {} {}.", Page::FormatShare(chain[0].share),
                             subject, Quote(report, chain[0].place), waits)
               : fmt::format("There, {} {}.", Quote(report, chain[i - 1].place), waits));
  }
  const std::string share = Page::FormatShare(verdict.top_line->total);
  const std::string named = top + (verdict.inside ? "" : called);
  if (chain.size() > 1 && verdict.in_library) {
    sentences.push_back(fmt::format(
        "The largest part of that is in a library: {}, which accounts for {} of the time of {}.",
        named, share, subject));
  } else if (chain.size() > 1) {
    sentences.push_back(
        fmt::format("The place to change is {}, which accounts for {} of the time of {}.", named,
                    share, subject));
  } else {
    sentences.push_back(fmt::format("The {} is {}, with {} of the time of {}.",
                                    place.has_source() ? "top line" : "largest part", named, share,
                                    subject));
  }
  if (!verdict.layer_kinds.empty()) {
    sentences.push_back(LayerKindsSentence(verdict.layer_kinds));
  } else if (verdict.inside) {
    sentences.push_back(
        fmt::format("Below it, {}{} takes {}.", NameInLibrary(verdict.inside->place),
                    called.empty() ? "" : called + ",", Page::FormatShare(verdict.inside->total)));
  }
  const GroupReport& last = report.GroupOf(chain.back());
  const auto queued = std::ranges::find(last.states, state::kRunnable, &NamedShare::name);
  if (chain.size() > 1 && queued != last.states.end() && queued->share.low > 0.5) {
    sentences.push_back(fmt::format("But {} waits for a core for {} of its time. {}", Subject(last),
                                    Page::FormatShare(queued->share),
                                    CoresSentence(report, last.processes[0])));
  }
  if (last.importing && last.importing->low > 0.5) {
    sentences.push_back(fmt::format("Importing modules takes {} of the time of {}.",
                                    Page::FormatShare(*last.importing), Subject(last)));
  }
  if (chain.size() == 1 && verdict.bound_by == kLockCause.name)
    sentences.emplace_back("The profile does not show which thread holds the lock.");
}

// Empty if there is none.
std::string RivalsClause(const Report& report, const std::vector<std::string>& rivals) {
  if (rivals.empty()) return "";
  const auto label = [&](std::size_t i) { return KeepEnds(report.LabelOf(rivals[i]), 60); };
  if (rivals.size() == 1) return fmt::format(" ({} may be as large)", label(0));
  return fmt::format(" ({} or {} may be as large)", label(0),
                     rivals.size() == 2 ? label(1) : fmt::format("{} others", rivals.size() - 1));
}

std::string OperationSentence(const Report& report, const Verdict& verdict) {
  const LineShare& top = *verdict.top_line;
  std::string sentence = fmt::format("The GPU's largest part {} {}, with {} of the wall time{}.",
                                     verdict.rival_operations.empty() ? "is" : "seems to be",
                                     KeepEnds(report.LabelOf(verdict.operation->name), 60),
                                     Page::FormatShare(verdict.operation->share),
                                     RivalsClause(report, verdict.rival_operations));
  if (top.place.file.empty() && !verdict.launches_operation) return sentence;
  return sentence + fmt::format(verdict.launches_operation
                                    ? fmt::runtime(" {} launches {}.")
                                    : fmt::runtime(" Its top line is {}, with {}."),
                                Quote(report, top.place), Page::FormatShare(top.total));
}

// Empty if it is unknown.
std::string LimitSentence(const Report& report, const Verdict& verdict) {
  const KernelReport* kernel = report.KernelOf(verdict.kernel);
  const std::string limit =
      kernel != nullptr && !kernel->shapes.empty() && kernel->shapes[0].part > 0.5
          ? DescribeLimit(kernel->shapes[0])
          : "";
  if (limit.empty()) return "";
  return fmt::format("{} is {}.",
                     kernel->name == verdict.operation->name ? "The kernel" : "Its largest kernel",
                     limit);
}

std::string GainSentence(const Report& report, const Verdict& verdict) {
  const Estimate& gain = *verdict.gain;
  const GroupReport& group = report.groups[verdict.group];
  const Finding* sync = verdict.Found(finding::kHiddenSync);
  if (sync != nullptr && verdict.gain_meets_gpu && sync->place == verdict.top_line->place) {
    return fmt::format(
        "Without its wait the host and the GPU overlap again, and the job is at most about {:.1f}× "
        "as fast.",
        std::ceil(10 * gain.high) / 10);
  }
  // The sentence before may be about a part of the top line.
  const std::string time = verdict.inside
                               ? "the time of " + KeepEnd(ShortLabel(verdict.top_line->place), 40)
                               : "that time";
  return fmt::format("Without {}, {} is at most {:.2f}× [{:.2f}, {:.2f}] as fast{}.",
                     verdict.Found(finding::kTinyKernels) != nullptr ? "the cost of launching"
                     : verdict.chain.size() > 1                      ? "this wait"
                                                                     : time,
                     verdict.group == 0 || verdict.operation ? "the job" : Subject(group),
                     gain.value, std::floor(100 * gain.low) / 100, std::ceil(100 * gain.high) / 100,
                     verdict.gain_meets_gpu ? ", since the GPU then sets the pace" : "");
}

std::string HeavyLayerSentence(const Verdict& verdict) {
  const std::string layer = KeepEnd(verdict.heavy_layer->name, 50);
  const std::string share = Page::FormatShare(verdict.heavy_layer->share);
  return verdict.operation
             ? fmt::format("The layer {} keeps the GPU busy for {} of the wall time (--by layer).",
                           layer, share)
             : fmt::format("The layer {} takes {} in the forward pass alone (--by layer).", layer,
                           share);
}

void AddFindings(const Report& report, const Verdict& verdict,
                 std::vector<std::string>& sentences) {
  for (const Finding& finding : verdict.findings)
    sentences.push_back(FindingSentence(report, finding));
  const auto waits = [](const GroupReport& group) {
    return group.StateShare(state::kLoopIdle).fraction > 0.25;
  };
  const std::optional<LineShare>& top = report.tasks.top;
  if (top && top->self.low > 0.05 &&
      (waits(report.groups[verdict.group]) || waits(report.groups[0]))) {
    sentences.push_back(fmt::format("Tasks wait most at {}, for {} of the time of all tasks.",
                                    Quote(report, top->place), Page::FormatShare(top->self)));
  }
}

}  // namespace

std::vector<std::string> VerdictSentences(const Report& report) {
  // Beyond this, something that is not in the profile would set the pace.
  constexpr double kMostGain = 20;
  std::vector<std::string> sentences;
  if (!report.verdict) return sentences;
  const Verdict& verdict = *report.verdict;
  if (verdict.stuck) return DumpSentences(*verdict.stuck, Diagnose(*verdict.stuck));
  if (!verdict.stages.empty()) sentences.push_back(StagesSentence(report));
  if (verdict.imbalance) {
    std::ranges::move(ImbalanceSentences(report, std::bind_front(Quote, std::cref(report)),
                                         std::bind_front(CoresSentence, std::cref(report))),
                      std::back_inserter(sentences));
    return sentences;
  }
  if (verdict.is_fallback) {
    sentences.push_back(
        fmt::format("{}. What follows is about the threads with the most to do, which may not be "
                    "the ones that matter.",
                    report.groups[0].StateShare(state::kLoopIdle).fraction > 0.5
                        ? "The main thread's event loop is mostly idle"
                        : "The main thread only waits, for no thread that can be named"));
  }
  if (verdict.starved_gpu) {
    sentences.push_back(fmt::format("The GPU is starved: it is idle for {} of the wall time.",
                                    Page::FormatShare(report.gpus[*verdict.starved_gpu].idle)));
  }
  // What starves a GPU goes without saying if it is not known, or if a chain of waits will tell.
  const bool is_told = verdict.bound_by.empty() ||
                       (verdict.bound_by == kWorkersCause.name && verdict.chain.size() > 1);
  if (!verdict.causes.empty() && !(verdict.starved_gpu && is_told))
    sentences.push_back(CauseSentence(report, verdict));
  if (verdict.bound_by == DescribeState(state::kRunnable).cause.name)
    sentences.push_back(CoresSentence(report, report.groups[verdict.group].processes[0]));
  std::erase(sentences, "");
  if (verdict.bound_by == kStoppedCause.name) return sentences;
  const auto blocks_at_top = [&](const Finding& one) {
    return one.code == finding::kBlockedLoop && one.place == verdict.top_line->place;
  };
  if (!verdict.top_line || (verdict.loop_is_idle && verdict.chain.size() == 1 &&
                            std::ranges::any_of(verdict.findings, blocks_at_top))) {
    AddFindings(report, verdict, sentences);
    return sentences;
  }
  if (verdict.operation) {
    sentences.push_back(OperationSentence(report, verdict));
    if (std::string limit = LimitSentence(report, verdict); !limit.empty())
      sentences.push_back(std::move(limit));
  } else if (verdict.bound_by == DescribeState(state::kGpuWait).cause.name) {
    sentences.push_back(fmt::format(
        "The largest wait for it is {}, with {} of the time of {}. The profile does not show what "
        "the GPU runs meanwhile.",
        Quote(report, verdict.top_line->place), Page::FormatShare(verdict.top_line->total),
        Subject(report.groups[verdict.group])));
    AddFindings(report, verdict, sentences);
    return sentences;
  } else {
    AddHostSentences(report, verdict, sentences);
  }
  if (verdict.polled) {
    sentences.push_back(
        fmt::format("Meanwhile {} works. If this wait is for that, look there instead.",
                    Subject(report.groups[*verdict.polled])));
  }
  if (verdict.gain && verdict.gain->high <= kMostGain)
    sentences.push_back(GainSentence(report, verdict));
  if (verdict.lead && !verdict.lead->significant)
    sentences.push_back(LeadSentence(verdict.top_line->place, *verdict.lead));
  if (verdict.heavy_layer) sentences.push_back(HeavyLayerSentence(verdict));
  AddFindings(report, verdict, sentences);
  if (!verdict.gain && verdict.saturated_gpu &&
      verdict.bound_by == DescribeState(state::kGpuWait).cause.name) {
    const double most = 1 / report.gpus[*verdict.saturated_gpu].busy.low;
    sentences.push_back(fmt::format("Faster host code would make the job at most {:.2f}× as fast.",
                                    std::ceil(100 * most) / 100));
  }
  return sentences;
}

}  // namespace stackpoll
