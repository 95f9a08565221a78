#include "gpu/correlate/kernel_runs.h"

#include <gtest/gtest.h>

#include <random>

#include "gpu/correlate/occupancy.h"
#include "tests/support/files.h"

namespace stackpoll::test {
namespace {

constexpr std::int64_t kSampleNs = 100'000;
const protocol::Device kHopper{.multiprocessors = 132,
                               .architecture = 90,
                               .threads_per_sm = 2048,
                               .registers_per_sm = 65536,
                               .shared_bytes_per_sm = 228 << 10,
                               .reserved_shared_bytes = 1 << 10};

// A GPU whose operation N uses N tenths of the memory's bandwidth.
class MeteredKernels : public testing::Test {
 protected:
  void Launch(Id operation, std::int64_t begin_ns, std::int64_t end_ns, bool recorded = true) {
    if (recorded) spans_.push_back({{.begin_ns = begin_ns, .end_ns = end_ns}, operation});
    for (std::int64_t at = begin_ns; at < end_ns;) {
      const std::int64_t until = std::min((at / kSampleNs + 1) * kSampleNs, end_ns);
      while (std::ssize(samples_) * kSampleNs <= at) {
        device::Sample& added = samples_.emplace_back();
        added.end_ns = std::ssize(samples_) * kSampleNs;
        added.begin_ns = added.end_ns - kSampleNs;
        added.memory = 0;
      }
      device::Sample& sample = samples_[static_cast<std::size_t>(at / kSampleNs)];
      sample.busy = std::min<std::int64_t>(sample.busy + (until - at) * 10, 1'000'000);
      sample.memory += (until - at) * (operation == kNoId ? 9 : operation);
      at = until;
    }
  }

  const std::vector<KernelRunRow>& Rows() {
    ProfileBuilder builder(profile_);
    KernelRuns runs(builder);
    for (const device::Sample& sample : samples_) runs.Add(sample);
    for (const auto& [span, operation] : spans_) runs.Add(span, operation, 0);
    runs.Flush(INT64_MAX, kHopper, 0);
    return profile_.kernel_runs;
  }

  Profile profile_;
  std::vector<device::Sample> samples_;
  std::vector<std::pair<protocol::Span, Id>> spans_;
};

TEST_F(MeteredKernels, GetTheirOwnCountersHoweverTheyFallAmongSamples) {
  std::mt19937 random(1);
  std::int64_t at = 0;
  for (int launch = 0; launch < 2000; ++launch) {
    const std::int64_t begin = at + static_cast<std::int64_t>(random() % 50'000);
    at = begin + 1000 + static_cast<std::int64_t>(random() % 400'000);
    Launch(launch % 4 == 0 ? kNoId : launch % 4, begin, at);
  }
  ASSERT_EQ(Rows().size(), 3);
  for (const KernelRunRow& row : profile_.kernel_runs) {
    EXPECT_EQ(row.launches, 500);
    EXPECT_EQ(row.memory, row.operation * 100'000);
    EXPECT_EQ(row.metered_ns, row.ns);
    EXPECT_GT(row.alone_ns, row.ns / 2);
    EXPECT_EQ(row.compute, kUnmeasured);
  }
}

// A selected time takes its part of each row.
TEST_F(MeteredKernels, HaveARowForEachHalfSecondThoughTheyComeAtOnce) {
  for (std::int64_t at = 0; at < 2'000'000'000; at += 10'000'000) Launch(1, at, at + 1'000'000);
  ASSERT_EQ(Rows().size(), 4);
  for (const KernelRunRow& row : profile_.kernel_runs) {
    EXPECT_EQ(row.launches, 50);
    EXPECT_EQ(row.end_ns - row.begin_ns, 491'000'000);
  }
}

TEST_F(MeteredKernels, GetNoneOfWorkBesideThem) {
  Launch(1, 0, 1'000'000);
  Launch(2, 0, 1'000'000);
  Launch(3, 2'000'000, 3'000'000);
  Launch(3, 2'000'000, 3'000'000);
  Launch(4, 4'000'000, 4'050'000);
  Launch(5, 4'050'000, 4'100'000, false);
  ASSERT_EQ(Rows().size(), 4);
  for (const KernelRunRow& row : profile_.kernel_runs) {
    EXPECT_EQ(row.memory, kUnmeasured) << row.operation;
    EXPECT_EQ(row.alone_ns, 0) << row.operation;
  }
}

TEST(KernelOccupancy, NamesWhatIsScarce) {
  if (!kBuiltWithCuda) GTEST_SKIP() << "built without the CUDA toolkit";
  const auto fit = [](int threads, int registers, int shared_bytes,
                      const protocol::Device& gpu = kHopper) {
    KernelRunRow run;
    std::tie(run.block_x, run.block_y, run.block_z) = std::tuple{threads, 1, 1};
    std::tie(run.registers, run.shared_bytes) = std::tie(registers, shared_bytes);
    FindOccupancy(gpu, run);
    return std::to_string(run.blocks_per_sm) + " " + run.scarce;
  };
  EXPECT_EQ(fit(256, 32, 0), "8 warps");
  EXPECT_EQ(fit(256, 128, 0), "2 registers");
  EXPECT_EQ(fit(256, 32, 100 << 10), "2 shared_memory");
  EXPECT_EQ(fit(32, 32, 0), "32 blocks");
  EXPECT_EQ(fit(0, 32, 0), "0 ");
  EXPECT_EQ(fit(256, 32, 0, {}), "0 ");
}

}  // namespace
}  // namespace stackpoll::test
