#include "gpu/correlator.h"

#include <algorithm>

#include "symbolize/demangle.h"

namespace stackpoll {
namespace {

// A batch comes every 100 ms. A device that has had none for this long is no longer sampled.
constexpr std::int64_t kBatchPatienceNs = 5'000'000'000;

bool IsInterval(std::int64_t begin_ns, std::int64_t end_ns) {
  return begin_ns > 0 && begin_ns <= end_ns && end_ns < (std::int64_t{1} << 56);
}

std::int64_t Amount(std::uint64_t count) {
  return static_cast<std::int64_t>(std::min(count, std::uint64_t{1} << 40U));
}

}  // namespace

void Correlator::Add(protocol::Message message) {
  std::visit([this](auto& alternative) { this->Take(alternative); }, message);
}

void Correlator::AddDisplacedSample(Id instant, const ThreadRow& thread, Time time) {
  if (gpus_.empty()) return;
  displaced_.emplace(MonotonicNs(time), Displaced{instant, thread.id, thread.tid});
  displaced_instants_.insert({instant, thread.tid});
}

void Correlator::Take(protocol::Device& device) {
  const auto [entry, is_new] = gpus_.try_emplace(device.device);
  Gpu& gpu = entry->second;
  if (is_new) {
    gpu.row = {.id = std::ssize(gpus_) - 1, .name = device.name, .uuid = device.uuid};
    gpu.row.level = "kernels";
    gpu.from_the_start = device.from_the_start;
  }
  if (device.level == protocol::Level::kLines) gpu.row.level = "lines";
}

void Correlator::Take(protocol::Name& name) { names_.push_back(std::move(name.text)); }

void Correlator::Take(protocol::Timeline& timeline) {
  for (const protocol::Span& span : timeline.spans) {
    if (!IsInterval(span.begin_ns, span.end_ns) || span.name >= names_.size()) continue;
    // Tracing covers every device, also one on which no thread has had a context current.
    if (!gpus_.contains(span.device)) Add(protocol::Device{.device = span.device});
    Gpu& gpu = gpus_[span.device];
    gpu.first_record_ns = std::min(gpu.first_record_ns, span.begin_ns);
    gpu.known_until_ns = std::max(gpu.known_until_ns, span.end_ns);
    if (span.end_ns >= start_ns_) spans_.push_back(span);
  }
  std::ranges::copy_if(timeline.slow_calls, std::back_inserter(slow_calls_), [this](auto& call) {
    return IsInterval(call.begin_ns, call.end_ns) && call.end_ns >= start_ns_;
  });
}

void Correlator::Take(protocol::CubinImage& image) {
  cubins_.try_emplace(image.crc, std::move(image.bytes));
}

void Correlator::Take(protocol::PcBatch& batch) {
  const auto gpu = gpus_.find(batch.device);
  if (gpu == gpus_.end() || !IsInterval(batch.begin_ns, batch.end_ns) || batch.end_ns < start_ns_) {
    return;
  }
  const Id id = batch_count_++;
  gpu->second.batches.push_back({id, std::max(batch.begin_ns, start_ns_), batch.end_ns});
  Profile& out = builder_.out();
  out.batches.push_back({id, gpu->second.row.id, ProfileTime(batch.begin_ns),
                         ProfileTime(batch.end_ns), Amount(batch.total), Amount(batch.dropped),
                         Amount(batch.non_user)});

  std::map<std::tuple<Id, Id, std::uint32_t>, std::int64_t> counts;
  for (const protocol::PcCount& pc : batch.counts) {
    if (pc.function >= names_.size() || pc.stall >= names_.size() || pc.count == 0) continue;
    const auto cubin = cubins_.find(pc.crc);
    const bool separate =
        cubin != cubins_.end() && cubin->second.IsSeparateFunction(names_[pc.function]);
    const Id operation =
        OperationOf(pc.function, separate ? operation_kind::kFunction : operation_kind::kKernel);
    counts[{operation, StackOf(pc), pc.stall}] += pc.count;
  }
  for (const auto& [key, count] : counts) {
    const auto [operation, stack, stall] = key;
    out.pc_samples.push_back({id, operation, stack, names_[stall], count});
  }
}

void Correlator::Take(protocol::Stopped& stopped) {
  if (stopped.lingering) {
    builder_.Warn(
        {"gpu-agent-lingers",
         "the target stayed in a CUDA call, a kernel or a capture, so PC sampling could not be "
         "turned off yet; the agent does that by itself once it is safe"});
  }
  // Unfinished work may have been running ever since the last record.
  if (stopped.work_unfinished || !IsInterval(1, stopped.time_ns)) return;
  for (auto& [device, gpu] : gpus_) gpu.known_until_ns = stopped.time_ns;
}

void Correlator::Flush() {
  std::int64_t horizon_ns = instants_ns_.empty() ? 0 : instants_ns_.back() - hindsight_ns_;
  const std::int64_t patience_ns = horizon_ns - kBatchPatienceNs;
  for (const auto& [device, gpu] : gpus_) {
    if (gpu.row.level != "lines") continue;
    const std::int64_t batched_ns = gpu.batches.empty() ? 0 : gpu.batches.back().end_ns;
    horizon_ns = std::min(horizon_ns, std::max(batched_ns, patience_ns));
  }
  FlushUntil(horizon_ns);
}

void Correlator::Finish() { FlushUntil(INT64_MAX); }

void Correlator::FlushUntil(std::int64_t horizon_ns) {
  Profile& out = builder_.out();
  std::map<std::pair<Id, Id>, std::int64_t> traced_ns;
  std::map<std::uint32_t, std::int64_t> first_held_ns;
  std::erase_if(spans_, [&](const protocol::Span& span) {
    if (span.end_ns > horizon_ns) {
      auto& first = first_held_ns.try_emplace(span.device, span.begin_ns).first->second;
      first = std::min(first, span.begin_ns);
      return false;
    }
    const Gpu& gpu = gpus_[span.device];
    const Id operation =
        OperationOf(span.name, span.is_kernel ? operation_kind::kKernel : operation_kind::kCopy);
    for (auto [i, end] = InstantsIn(span.begin_ns, span.end_ns); i < end; ++i) {
      out.activity.push_back({i, gpu.row.id, operation});
    }
    for (auto sample = displaced_.lower_bound(span.begin_ns);
         sample != displaced_.end() && sample->first < span.end_ns; ++sample) {
      out.thread_activity.push_back({sample->second.instant, sample->second.thread, operation});
    }
    auto batch = std::ranges::upper_bound(gpu.batches, span.begin_ns, {}, &Batch::end_ns);
    for (; span.is_kernel && batch != gpu.batches.end() && batch->begin_ns < span.end_ns; ++batch) {
      const std::int64_t overlap =
          std::min(span.end_ns, batch->end_ns) - std::max(span.begin_ns, batch->begin_ns);
      if (overlap > 0) traced_ns[{batch->id, operation}] += overlap;
    }
    return true;
  });
  for (const auto& [key, ns] : traced_ns) out.batch_times.push_back({key.first, key.second, ns});

  std::erase_if(slow_calls_, [&](const protocol::SlowCall& call) {
    if (call.end_ns > horizon_ns) return false;
    AddSlowCall(call);
    return true;
  });

  for (auto& [device, gpu] : gpus_) {
    // Work that was in flight at the attach leaves no record, but is over once another has begun.
    gpu.row.known_from_ns = gpu.from_the_start ? 0 : ProfileTime(gpu.first_record_ns);
    const auto held = first_held_ns.find(device);
    gpu.row.known_until_ns = ProfileTime(
        std::min(gpu.known_until_ns, held != first_held_ns.end() ? held->second : INT64_MAX));
    out.gpus.push_back(gpu.row);
  }
}

void Correlator::AddSlowCall(const protocol::SlowCall& call) {
  std::vector<SlowCallRow>& rows = builder_.out().slow_calls;
  for (auto [i, end] = InstantsIn(call.begin_ns, call.end_ns); i < end; ++i) {
    if (!displaced_instants_.contains({i, call.tid})) rows.push_back({i, call.tid});
  }
  for (auto sample = displaced_.lower_bound(call.begin_ns);
       sample != displaced_.end() && sample->first < call.end_ns; ++sample) {
    if (sample->second.tid == call.tid) rows.push_back({sample->second.instant, call.tid});
  }
}

std::pair<Id, Id> Correlator::InstantsIn(std::int64_t begin_ns, std::int64_t end_ns) const {
  return {std::ranges::lower_bound(instants_ns_, begin_ns) - instants_ns_.begin(),
          std::ranges::lower_bound(instants_ns_, end_ns) - instants_ns_.begin()};
}

Id Correlator::OperationOf(std::uint32_t name, std::string_view kind) {
  const auto [entry, is_new] = operations_.try_emplace({name, kind});
  if (is_new) entry->second = builder_.InternOperation(kind, Demangle(OwningKernel(names_[name])));
  return entry->second;
}

Id Correlator::StackOf(const protocol::PcCount& pc) {
  const auto cubin = cubins_.find(pc.crc);
  const bool known = cubin != cubins_.end();
  const auto [entry, is_new] =
      stacks_.try_emplace({known ? pc.crc : 0, pc.function, known ? pc.offset : 0}, kNoId);
  if (!is_new) return entry->second;
  if (!known) {
    builder_.Warn({"gpu-no-cubin",
                   "the code of some kernels was not seen, as with a graph built before the "
                   "attach, so they have no lines; launch with `stackpoll record -- COMMAND`"});
  }
  Cubin nothing{""};
  const SourceFrames frames =
      (known ? cubin->second : nothing).Name(names_[pc.function], CubinOffset{pc.offset});
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    const Id id = builder_.InternFrame({.function = frame->function,
                                        .file = frame->file,
                                        .line = frame->line,
                                        .inlined = frame != frames.rbegin()});
    entry->second = builder_.InternStack(entry->second, id);
  }
  return entry->second;
}

std::int64_t Correlator::ProfileTime(std::int64_t monotonic_ns) const {
  return monotonic_ns > start_ns_ ? monotonic_ns - start_ns_ : 0;
}

}  // namespace stackpoll
