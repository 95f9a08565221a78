// GPU jobs that are slow for a known reason. The same checks hold for a job on a real GPU, and for
// its recording in tests/data/jobs.
#pragma once

#include <array>

#include "tests/support/end_to_end.h"

namespace stackpoll::test {

struct KnownJob {
  enum class Kind : char { kCuda, kPython, kExample } kind;
  const char* name;
  const char* bound_by;  // Null if the GPU's idle time is all that the verdict must give.
  const char* cause;     // In the text of the top line, or the name of its file.
  const char* findings;  // Their codes, with a space after each.
  const char* says;      // In the verdict's sentences.
  bool has_fix = false;
  bool has_truth = false;  // From torch.profiler.
};

// clang-format off
inline constexpr auto kKnownJobs = std::to_array<KnownJob>({
    {KnownJob::Kind::kCuda, "slow_loop", "gpu", "The second loop", "allocation ", "two_loops", true},
    {KnownJob::Kind::kCuda, "slow_host", "host", "Prepares", "", "starved", true},
    {KnownJob::Kind::kCuda, "many_launches", "launches", "Launches many", "tiny-kernels ", "graph", true},
    {KnownJob::Kind::kCuda, "pageable_copy", "copies", "Uploads", "pageable ", "cudaMallocHost", true},
    {KnownJob::Kind::kExample, "train_images", "workers", "Image.open", "", "3 DataLoader workers", true},
    {KnownJob::Kind::kPython, "llama_training", "gpu", "backward pass", "", "aten::mm", true, true},
    {KnownJob::Kind::kPython, "llama_decoding", "launches", "modeling_llama.py", "tiny-kernels ",
     "model.layers.*.self_attn", false, true},
    {KnownJob::Kind::kPython, "wide_layer", "gpu", "A block", "fp32 ", "blocks.7.mlp", true, true},
    {KnownJob::Kind::kPython, "hidden_sync", nullptr, "hidden synchronization", "hidden-sync ", "inside the model", true},
    {KnownJob::Kind::kPython, "pageable", "copies", "The pageable copy", "pageable ", "pin_memory", true},
    {KnownJob::Kind::kPython, "tiny_kernels", "launches", "The tiny kernels", "tiny-kernels ", "graph", true},
    {KnownJob::Kind::kPython, "compiled", "gpu", "compiled backward pass", "", "aten::mm"},
    {KnownJob::Kind::kPython, "jax", "gpu", "JAX's launch", "", "Faster host code"},
});
// clang-format on

inline void PrintTo(const KnownJob& job, std::ostream* out) { *out << job.name; }
inline std::string JobName(const testing::TestParamInfo<KnownJob>& test) { return test.param.name; }

// With the file's name. A recording has the source as it was then.
std::string SavedText(const std::string& profile, const Json& place);

// `text` is the default report of the profile, and `report` its JSON.
void ExpectVerdict(const KnownJob& job, const std::string& profile, const std::string& text,
                   const Json& report);

// The same for a profile under `--gpu device`, which cannot see into the GPU.
void ExpectVerdictFromOutside(const KnownJob& job, const Json& report);

// What the warning of an agent that was withdrawn gives for --to.
std::string TimeInRemedy(const Json& report);

// `gain` is how many times as fast the job's fix has made it.
void ExpectGainWithinBound(const Json& report, double gain);

// `truth` has the parts of the GPU's time that torch.profiler gives to operators and layers.
void ExpectAsTorchProfiler(const Json& report, const Json& truth);

}  // namespace stackpoll::test
