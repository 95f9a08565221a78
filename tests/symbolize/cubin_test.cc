// Line lookup in cubins that nvcc has built from tests/targets/cuda/kernels.cu.
#include "symbolize/cuda/cubin.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "base/files/files.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace stackpoll::test {
namespace {

constexpr const char* kSource = "tests/targets/cuda/kernels.cu";

std::string At(std::string_view function, std::string_view marker) {
  return fmt::format("{}(float{}, int):{} ", function,
                     function == "first" || function == "second" ? "*" : "",
                     LineWith(kSource, marker));
}

// Every distinct stack in a function, innermost first.
std::set<std::string> StacksIn(Cubin& cubin, std::string_view function) {
  std::set<std::string> stacks;
  for (std::uint64_t offset = 0; offset < 0x2000; offset += 16) {
    std::string stack;
    for (const SourceFrame& frame : cubin.Name(function, CubinOffset{offset})) {
      EXPECT_TRUE(frame.line == 0 || frame.file.ends_with(kSource)) << frame.file;
      stack += fmt::format("{}:{} ", frame.function, frame.line);
    }
    stacks.insert(stack);
  }
  return stacks;
}

class Cubins : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!kBuiltWithCuda) GTEST_SKIP() << "built without nvcc";
  }
  static std::string Image(std::string_view name) {
    return ReadFile(Built(fmt::format("tests/{}.cubin", name))).value();
  }
};
INSTANTIATE_TEST_SUITE_P(Builds, Cubins, testing::Values("hopper", "turing", "separate"),
                         [](const auto& test) { return std::string{test.param}; });

TEST_P(Cubins, GiveEachInlinedCallItsOwnCaller) {
  Cubin cubin(Image(GetParam()));
  const std::string leaf = At("leaf", "In the leaf");
  const std::set<std::string> first = StacksIn(cubin, "_Z5firstPfi");
  EXPECT_THAT(first, Contains(leaf + At("first", "first kernel calls the leaf")));
  EXPECT_THAT(first,
              Contains(leaf + At("middle", "The middle calls") + At("first", "calls the middle")));
  EXPECT_THAT(first, Not(Contains(testing::HasSubstr("second"))));

  const std::set<std::string> second = StacksIn(cubin, "_Z6secondPfi");
  EXPECT_THAT(second, Contains(leaf + At("second", "second kernel calls the leaf")));
  EXPECT_THAT(second, Contains(At("second", "second kernel's root")));
}

TEST_P(Cubins, NameAFunctionThatWasNotInlined) {
  Cubin cubin(Image(GetParam()));
  const bool separate = GetParam() == std::string{"separate"};
  EXPECT_THAT(StacksIn(cubin, separate ? "_Z5apartfi" : "_Z5firstPfi"),
              Contains(At("apart", "In the function apart")));
  EXPECT_EQ(cubin.IsSeparateFunction("_Z5apartfi"), separate);
  EXPECT_FALSE(cubin.IsSeparateFunction("_Z5firstPfi"));
  EXPECT_EQ(OwningKernel("$_Z5firstPfi$_Z5apartfi"), "_Z5firstPfi");
}

TEST_F(Cubins, WithoutLineInformationGiveFunctions) {
  Cubin cubin(Image("no_lines"));
  EXPECT_THAT(StacksIn(cubin, "_Z5firstPfi"),
              testing::ElementsAre("apart(float, int):0 ", "first(float*, int):0 "));
}

TEST_F(Cubins, ThatAreCorruptStillGiveAFrame) {
  const std::string image = Image("hopper");
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string damaged = i % 10 == 0 ? image.substr(0, 1 + random() % image.size()) : image;
    for (int j = 0; j < 20; ++j) damaged[random() % damaged.size()] = static_cast<char>(random());
    ASSERT_FALSE(Cubin(damaged).Name("_Z5firstPfi", CubinOffset{0x100}).empty());
  }
}

}  // namespace
}  // namespace stackpoll::test
