#include "analysis/gpu/starvation.h"

#include <set>

#include "analysis/host/group_shares.h"

namespace stackpoll {
namespace {

bool CallsCuda(const GroupReport& group) {
  return std::ranges::any_of(group.states, [](const NamedShare& named) {
    return (named.name == state::kGpuWait || named.name == state::kCudaApi) &&
           named.share.fraction > 0;
  });
}

// Whether the instant is one that the GPU's shares are of.
bool Counts(const Dataset& profile, const GpuReport& gpu, const GpuUse& use, Id instant) {
  return gpu.is_traced() ? use.Traces(profile.instants[Index(instant)].time_ns)
                         : profile.DeviceSampleAt(gpu.gpu.id, instant) != nullptr;
}

bool SawIdle(const Dataset& profile, const GpuRow& gpu, const GpuUse& use, const Instant& instant,
             const Observation& thread) {
  if (gpu.level == gpu_level::kDevice) {
    if (!thread.run->skidded) return !profile.DeviceSampleAt(gpu.id, instant.id)->busy;
  } else if (!use.IsKnownAt(profile.instants[Index(instant.id)].time_ns)) {
    return false;
  }
  if (!thread.run->skidded) {
    return std::ranges::count(instant.gpu_work, gpu.id, &ActivityRow::gpu) == 0;
  }
  return !std::ranges::binary_search(profile.thread_gpus,
                                     ThreadGpuRow{instant.id, thread.thread, gpu.id});
}

}  // namespace

std::optional<std::vector<Starvation>> FindStarvation(const GroupedProfile& grouped,
                                                      const std::vector<GroupReport>& groups,
                                                      const GpuReport& gpu) {
  const Dataset& profile = grouped.profile();
  if ((!gpu.is_traced() && gpu.samples == 0) ||
      (!profile.has_thread_gpus && std::ranges::any_of(profile.samples, &SampleRow::skidded))) {
    return std::nullopt;
  }
  std::map<Id, GroupShares> shares;
  for (const GroupReport& group : groups) {
    if (group.idle) continue;
    shares.try_emplace(group.id, grouped, grouped.group(group.id));
  }
  ForEachInstant(
      profile,
      [&](const Instant& instant) {
        const std::optional<GpuUse> use = profile.UseAt(gpu.gpu.id, instant.id);
        if (!use) return;
        for (const Observation& thread : instant.threads.first(
                 Counts(profile, gpu, *use, instant.id) ? instant.threads.size() : 0)) {
          const auto group = shares.find(grouped.GroupOf(thread));
          // Workers that load data for a process can starve its GPU too.
          const Id process = profile.threads[Index(thread.thread)].process;
          if (group == shares.end() || !profile.IsInFamily(process, use->process)) continue;
          const bool idle = SawIdle(profile, gpu.gpu, *use, instant, thread);
          group->second.Add({thread.run, thread.thread, idle ? thread.stack : kNoId, thread.state});
        }
        for (auto& [id, group] : shares) {
          group.EndInstant();
          group.EndPart(instant.ends);
        }
      },
      Samples::kAsRecorded);

  std::vector<Starvation> result;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].idle) continue;
    std::map<Place, const LineShare*> on_host;
    for (const LineShare& line : groups[i].lines) on_host[line.place] = &line;
    result.push_back({i, shares.at(groups[i].id).Lines(grouped.estimator()),
                      groups[i].main || CallsCuda(groups[i])});
    if (result.back().lines.empty() && profile.processes.size() > 1) {
      result.pop_back();
      continue;
    }
    for (LineShare& line : result.back().lines) {
      const LineShare* whole = on_host[line.place];
      line.trunk = whole != nullptr && whole->trunk;
      // The GPU may have been idle at the unknown instants too.
      for (Share* share : {&line.total, &line.self}) {
        share->high = std::min(share->high + gpu.unknown.fraction, 1.0);
        // A stop lets a queue of very short kernels run dry, which the instants do not see.
        const double most = gpu.is_traced() ? gpu.idle.high : gpu.idle.fraction;
        if (groups[i].main && (gpu.is_traced() ? share->low : share->fraction) > most)
          *share = gpu.idle;
        *share = Widened(*share, gpu.blur);
      }
      // The blur is about which line the idle time is of, and that leaves only so many others.
      if (whole == nullptr || !groups[i].main || profile.processes.size() > 1 || gpu.blur == 0)
        continue;
      Share& total = line.total;
      total.low = std::clamp(gpu.idle.low - (1 - whole->total.low), total.low, total.fraction);
      total.high = std::clamp(gpu.idle.high + gpu.unknown.fraction, total.fraction, total.high);
    }
  }
  return result;
}

}  // namespace stackpoll
