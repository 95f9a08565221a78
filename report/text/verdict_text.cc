#include "report/text/verdict_text.h"

#include <fmt/format.h>

#include <cmath>

#include "analysis/names/names.h"
#include "analysis/names/short_names.h"
#include "base/terminal_text.h"
#include "report/text/page.h"

namespace stackpoll {
namespace {

std::string Subject(const GroupReport& group) {
  if (group.main)
    return (group.threads > 1 ? "the average " : "the ") + KeepStart(GroupLabel(group), 55);
  return fmt::format("{} {}", group.threads > 1 ? "the group" : "the thread",
                     KeepStart(group.name, 40));
}

std::string ImbalanceSentence(const Report& report, const GroupReport& group,
                              const Imbalance& imbalance) {
  const ProcessNames names(report, group.processes);
  const Estimate& ratio = imbalance.ratio;
  const std::string times =
      ratio.high > 1000
          ? "far more than"
          : fmt::format("{:.1f}× [{:.1f}, {:.1f}] as much as", ratio.value,
                        std::floor(10 * ratio.low) / 10, std::ceil(10 * ratio.high) / 10);
  return fmt::format(
      "Bound by imbalance: {} works {} {}, for {} of its time against {}. The rest is waiting in "
      "MPI.",
      names.Of(imbalance.busiest.process), times, names.Of(imbalance.idlest.process),
      Page::FormatShare(imbalance.busiest.share), Page::FormatShare(imbalance.idlest.share));
}

std::string CauseSentence(const Report& report, const Verdict& verdict) {
  if (verdict.imbalance)
    return ImbalanceSentence(report, report.groups[verdict.group], *verdict.imbalance);
  const std::string subject = Subject(report.groups[verdict.group]);
  const auto spent = [&](std::size_t i, std::string_view of) {
    return fmt::format("{}{} {}", Page::FormatShare(verdict.causes[i].share), of,
                       DescribeCause(verdict.causes[i].name).activity);
  };
  if (verdict.saturated_gpu) {
    const GpuReport& gpu = report.gpus[*verdict.saturated_gpu];
    return fmt::format("Bound by {}: GPU {} is busy for {} of the wall time.",
                       DescribeCause(verdict.bound_by).bound_by, gpu.gpu.id,
                       Page::FormatShare(gpu.busy));
  }
  if (!verdict.bound_by.empty()) {
    return fmt::format("Bound by {}: {} spends {}.", DescribeCause(verdict.bound_by).bound_by,
                       subject, spent(0, " of its time"));
  }
  return fmt::format("No one cause is shown to set the pace: {} spends {}{}.", subject,
                     spent(0, " of its time"),
                     verdict.causes.size() > 1 ? " and " + spent(1, "") : "");
}

std::string LeadSentence(const Place& top, const Lead& lead) {
  const bool alike = ShortLabel(top) == ShortLabel(lead.runner_up);
  const std::string name = KeepEnd(ShortLabel(top), 40);
  const std::string runner_up =
      alike ? fmt::format("the same line of {} in {}",
                          KeepStart(DisplayName(lead.runner_up.function), 40),
                          KeepEnd(lead.runner_up.file, 30))
            : KeepEnd(ShortLabel(lead.runner_up), 40);
  if (lead.significant)
    return fmt::format("{} costs more than the runner-up, {}.", name, runner_up);
  if (!lead.samples_needed)
    return fmt::format("It cannot be told from {}; they may be equal.", runner_up);
  const double unit = std::pow(10, std::max(std::floor(std::log10(*lead.samples_needed)) - 1, 0.0));
  return fmt::format(
      "It cannot be told from {} yet; a gap of this size takes about {:.0f} samples.", runner_up,
      std::ceil(*lead.samples_needed / unit) * unit);
}

std::string GainSentence(const Report& report, const Verdict& verdict, const LineShare& line) {
  const std::string name = KeepEnd(ShortLabel(line.place), 40);
  const std::string subject =
      verdict.saturated_gpu ? "the GPU" : Subject(report.groups[verdict.group]);
  const std::string takes =
      fmt::format("{} takes {} of the time of {}", name, Page::FormatShare(line.total), subject);
  if (!verdict.gain)
    return takes + ". Threads can wait for each other, so removing it may gain more.";
  const Estimate& gain = *verdict.gain;
  if (gain.high > 1000) return takes + ", too much to put a limit on what removing it gains.";
  return fmt::format(
      "All else being equal, removing {} makes {} at most {:.2f}× [{:.2f}, {:.2f}] as fast.", name,
      subject, gain.value, std::floor(100 * gain.low) / 100, std::ceil(100 * gain.high) / 100);
}

}  // namespace

std::vector<std::string> VerdictSentences(const Report& report) {
  std::vector<std::string> sentences;
  if (!report.verdict) return sentences;
  const Verdict& verdict = *report.verdict;
  if (!verdict.causes.empty()) sentences.push_back(CauseSentence(report, verdict));
  if (!verdict.top_line) return sentences;
  sentences.push_back(GainSentence(report, verdict, *verdict.top_line));
  if (verdict.lead) sentences.push_back(LeadSentence(verdict.top_line->place, *verdict.lead));
  return sentences;
}

}  // namespace stackpoll
