// The reading of CPython's structures, on ones that are made up. e2e/python_test.cc has real ones.
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>

#include "python/interpreter.h"

namespace stackpoll::test {
namespace {

python::LineTable TableOf(unsigned minor, const std::vector<std::uint8_t>& bytes) {
  return {minor, std::as_bytes(std::span{bytes}), 10};
}

TEST(PythonLines, AnInstructionWithoutOneGoesWithTheOneBefore) {
  // Two units on line 11, one with no line, and one on line 9.
  for (const python::LineTable& table :
       {TableOf(10, {4, 1, 2, 0x80, 2, 0xfe}), TableOf(12, {0xd9, 0, 0, 0xf8, 0xe8, 5})}) {
    EXPECT_EQ(table.LineAt(-1), 10) << "not started";
    EXPECT_EQ(table.LineAt(1), 11);
    EXPECT_EQ(table.LineAt(2), 11);
    EXPECT_EQ(table.LineAt(3), 9);
    EXPECT_EQ(table.LineAt(4), std::nullopt);
    EXPECT_EQ(table.LineAt(-2), std::nullopt);
  }
}

TEST(PythonLines, OfVersion39RunOnPastTheirTable) {
  // Two units on line 11, one on line 9, and the rest on line 12.
  const python::LineTable table = TableOf(9, {0, 1, 4, 0xfe, 2, 3});
  for (const auto& [position, line] :
       {std::pair{-1, 10}, {0, 11}, {1, 11}, {2, 9}, {3, 12}, {99, 12}})
    EXPECT_EQ(table.LineAt(position), line) << position;
}

// Every word is a small number or points back into the heap, so that chains run in circles.
TEST(PythonFrames, AHeapOfNonsenseGivesNoneOrBoundedOnes) {
  std::mt19937_64 random(1);
  std::vector<std::uint64_t> heap(2048);
  const auto base = reinterpret_cast<std::uintptr_t>(heap.data());
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    for (std::uint64_t& word : heap)
      word = random() % 8 == 0 ? random() % 64 : base + 8 * (random() % 1024);
    const python::Layout& layout = python::KnownLayouts()[random() % 4];
    python::Interpreter interpreter({ElfAddress{base}, {}, layout.minor, layout}, 0,
                                    [](pid_t tid) { return tid; });
    const std::optional<python::Frames> frames =
        interpreter.ReadStill(getpid(), base, std::as_bytes(std::span{heap}).first(4096));
    refused += frames ? 0 : 1;
    EXPECT_LE(frames.value_or(python::Frames{}).size(), python::kMostFrames);
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace stackpoll::test
