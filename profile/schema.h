// Maps each row struct to its table. The writer and the reader both work from this one list.
#pragma once

#include <string_view>
#include <tuple>

#include "profile/profile.h"

namespace stackpoll {

inline constexpr std::int64_t kApplicationId = 0x53504f4c;  // "SPOL"
inline constexpr std::int64_t kFormatVersion = 5;

// The first version that has this table, or "table.column". In an older file, a table is read as
// empty and a column as 0, empty or null.
constexpr std::int64_t FirstVersionWith(std::string_view name) {
  const bool second = name == "thread_activity" || name == "instants.presumed" ||
                      name == "samples.cut" || name == "samples.displaced" ||
                      name == "run.started_unix_ns" || name == "run.whole";
  const bool third = name == "thread_gpus" || name == "launches" || name == "work" ||
                     name == "ranges" || name == "range_samples" || name == "range_launches" ||
                     name == "activity.memory" || name == "batch_times.blurred_ns";
  if (name == "processes.parent" || name == "processes.ranks" || name == "frames.python") return 4;
  constexpr auto kOfFifth = std::to_array<std::string_view>({"run.exit_status",
                                                             "processes.cores",
                                                             "processes.quota_millicores",
                                                             "frames.layer",
                                                             "frames.function_file",
                                                             "frames.function_line",
                                                             "instants.missed_before",
                                                             "instants.disturbed",
                                                             "samples.uncertain",
                                                             "samples.wait",
                                                             "samples.party",
                                                             "samples.in_kernel",
                                                             "samples.faulting",
                                                             "samples.callback",
                                                             "samples.blur",
                                                             "standstills",
                                                             "usage",
                                                             "thread_times",
                                                             "tasks",
                                                             "kernel_runs",
                                                             "devices",
                                                             "device_samples",
                                                             "gpus.traced_from_ns",
                                                             "gpus.traced_until_ns",
                                                             "gpus.multiprocessors",
                                                             "gpus.warps_per_sm",
                                                             "pc_samples.not_issued",
                                                             "pc_samples.cause",
                                                             "pc_samples.instruction",
                                                             "pc_samples.ambiguous"});
  if (std::ranges::count(kOfFifth, name) > 0) return 5;
  return third ? 3 : (second ? 2 : 1);
}

template <typename Row, typename Value>
struct Column {
  std::string_view name;
  Value Row::*member;
};
template <typename Row, typename Value>
Column(const char*, Value Row::*) -> Column<Row, Value>;

// Specialisations give the table's kName, its kColumns, and a kKey unless rows are only appended.
// Writing a row again under the same key replaces it.
template <typename Row>
struct Table;

// clang-format off
#define STACKPOLL_COLUMN(name) Column{#name, &Row::name}
#define STACKPOLL_TABLE(RowType, name, key, ...)                \
  template <>                                                   \
  struct Table<RowType> {                                       \
    using Row = RowType;                                        \
    static constexpr std::string_view kName = name;             \
    static constexpr std::string_view kKey = key;               \
    static constexpr auto kColumns = std::tuple{__VA_ARGS__};   \
  }
#define C STACKPOLL_COLUMN

STACKPOLL_TABLE(RunRow, "run", "version",
                C(version), C(started_unix_s), C(duration_ns), C(paused_ns), C(missed), C(finished),
                C(started_unix_ns), C(whole), C(exit_status));
STACKPOLL_TABLE(ProcessRow, "processes", "id",
                C(id), C(pid), C(host), C(rank), C(command), C(engine), C(parent), C(ranks),
                C(cores), C(quota_millicores));
STACKPOLL_TABLE(ThreadRow, "threads", "id",
                C(id), C(process), C(tid), C(name), C(main), C(profiler));
STACKPOLL_TABLE(FrameRow, "frames", "id",
                C(id), C(module), C(function), C(file), C(line), C(address), C(inlined),
                C(cuda_call), C(python), C(layer), C(function_file), C(function_line));
STACKPOLL_TABLE(StackRow, "stacks", "id",
                C(id), C(caller), C(frame));
STACKPOLL_TABLE(InstantRow, "instants", "id",
                C(id), C(time_ns), C(lateness_ns), C(queued_ns),
                Column{"presumed", &Row::uncertain}, Column{"missed_before", &Row::missed},
                C(disturbed));
STACKPOLL_TABLE(SampleRow, "samples", "first_instant, thread",
                C(first_instant), C(thread), C(count), C(stack), C(state), C(complete), C(cut),
                Column{"displaced", &Row::skidded}, C(uncertain), C(wait), C(party),
                C(in_kernel), C(faulting), C(callback), C(blur));
STACKPOLL_TABLE(StandstillRow, "standstills", "thread",
                C(thread), C(first_instant), C(spins), C(timed), C(wait), C(party), C(peer),
                C(detail));
STACKPOLL_TABLE(UsageRow, "usage", "",
                C(instant), C(process), C(faults), C(major_faults), C(resident_bytes),
                C(peak_bytes));
STACKPOLL_TABLE(ThreadTimeRow, "thread_times", "",
                C(instant), C(thread), C(user_ticks), C(system_ticks));
STACKPOLL_TABLE(TaskRow, "tasks", "",
                C(instant), C(process), C(stack), C(tasks), C(instants));
STACKPOLL_TABLE(GpuRow, "gpus", "id",
                C(id), C(process), C(name), C(uuid), C(level), C(known_from_ns), C(known_until_ns),
                C(traced_from_ns), C(traced_until_ns), C(multiprocessors), C(warps_per_sm));
STACKPOLL_TABLE(OperationRow, "operations", "id",
                C(id), C(kind), C(name));
STACKPOLL_TABLE(ActivityRow, "activity", "instant, gpu, operation",
                C(instant), C(gpu), C(operation), C(memory));
STACKPOLL_TABLE(ThreadActivityRow, "thread_activity", "instant, thread, operation",
                C(instant), C(thread), C(operation));
STACKPOLL_TABLE(SlowCallRow, "slow_calls", "instant, tid",
                C(instant), C(tid));
STACKPOLL_TABLE(ThreadGpuRow, "thread_gpus", "instant, thread, gpu",
                C(instant), C(thread), C(gpu));
STACKPOLL_TABLE(LaunchRow, "launches", "id",
                C(id), C(tid), C(stack), C(chance));
STACKPOLL_TABLE(WorkRow, "work", "",
                C(begin_ns), C(gpu), C(operation), C(size), C(in_graph), C(launch), C(ns));
STACKPOLL_TABLE(RangeRow, "ranges", "id",
                C(id), C(name));
STACKPOLL_TABLE(RangeSampleRow, "range_samples", "instant, tid, range_id",
                C(instant), C(tid), C(range_id));
STACKPOLL_TABLE(RangeLaunchRow, "range_launches", "launch, range_id",
                C(launch), C(range_id));
STACKPOLL_TABLE(BatchRow, "batches", "id",
                C(id), C(gpu), C(begin_ns), C(end_ns), C(total), C(dropped), C(non_user));
STACKPOLL_TABLE(BatchTimeRow, "batch_times", "",
                C(batch), C(operation), C(traced_ns), C(blurred_ns));
STACKPOLL_TABLE(PcSampleRow, "pc_samples", "",
                C(batch), C(operation), C(stack), C(stall), C(count), C(not_issued), C(cause),
                C(instruction), C(ambiguous));
STACKPOLL_TABLE(KernelRunRow, "kernel_runs", "",
                C(begin_ns), C(end_ns), C(gpu), C(operation), C(launches), C(ns), C(grid_x),
                C(grid_y), C(grid_z), C(block_x), C(block_y), C(block_z), C(registers), C(shared_bytes),
                C(local_bytes), C(blocks_per_sm), C(scarce), C(metered_ns), C(alone_ns), C(memory),
                C(l2), C(l1), C(compute), C(tensor), C(issue), C(lanes), C(accesses),
                C(bytes_per_s), C(instructions_per_s));
STACKPOLL_TABLE(DeviceRow, "devices", "",
                C(gpu), C(begin_ns), C(ns), C(source), C(busy), C(memory), C(compute), C(tensor),
                C(bytes_per_s), C(launches_per_s), C(others), C(power), C(heat), C(clock_mhz),
                C(top_clock_mhz), C(memory_bytes));
STACKPOLL_TABLE(DeviceSampleRow, "device_samples", "instant, gpu",
                C(instant), C(gpu), C(busy), C(blur));
STACKPOLL_TABLE(SourceRow, "sources", "file, line",
                C(file), C(line), C(text));
STACKPOLL_TABLE(Warning, "warnings", "",
                C(code), C(message));

#undef C
#undef STACKPOLL_TABLE
#undef STACKPOLL_COLUMN
// clang-format on

// References to each of a profile's vectors. The one row of `run` is not among them.
template <typename AnyProfile>
auto TablesOf(AnyProfile& p) {
  return std::tie(p.processes, p.threads, p.frames, p.stacks, p.instants, p.samples, p.gpus,
                  p.operations, p.activity, p.thread_activity, p.thread_gpus, p.slow_calls,
                  p.launches, p.work, p.ranges, p.range_samples, p.range_launches, p.batches,
                  p.batch_times, p.pc_samples, p.kernel_runs, p.devices, p.device_samples,
                  p.standstills, p.usage, p.thread_times, p.tasks, p.sources, p.warnings);
}

template <typename AnyProfile, typename Visit>
void ForEachTable(AnyProfile& profile, Visit visit) {
  std::apply([&](auto&... rows) { (visit(rows), ...); }, TablesOf(profile));
}

// Calls `visit` with each column of a table, and its position.
template <typename Row, typename Visit>
void ForEachColumn(Visit visit) {
  int position = 0;
  std::apply([&](const auto&... column) { (visit(column, position++), ...); },
             Table<Row>::kColumns);
}

}  // namespace stackpoll
