// Other languages and generated code get the names, lines and advice that suit them.
#include <fmt/format.h>

#include "base/files/files.h"
#include "base/text.h"
#include "tests/support/workshop.h"

namespace stackpoll::test {
namespace {

class Languages : public Workshop {
 protected:
  Json Briefly(const Words& command, const Words& environment = {}) const {
    return Attach(*StartTarget(command, {.environment = environment, .directory = Path("")}),
                  {"--delay", "50ms", "-n", "100", "-r", "1000"});
  }
};

TEST_F(Languages, RustsLibraryIsChargedToTheLineThatCallsIt) {
  SKIP_WITHOUT("rustc");
  for (const std::string mangling : {"", "-C symbol-mangling-version=v0"}) {
    Shell(fmt::format("rustc -O -g '{}' -o app {}", Source("tests/targets/runtimes/traits.rs"),
                      mangling));
    const Json report = Briefly({Path("app")});
    for (const Json& line : MainGroup(report)["lines"]) {
      if (!line["file"].is_null()) {
        EXPECT_THAT(line["file"].dump(), HasSubstr("/traits.rs"));
      }
    }
    EXPECT_THAT(Stackpoll({"report", "--by", "function"}).out,
                HasSubstr(" traits::Counter::run\n"));
  }
}

TEST_F(Languages, OpenMpRegionsOfFortranHaveShortNamesThatDiffer) {
  SKIP_WITHOUT("gfortran");
  for (const char* lines : {"-g", "-g0"}) {
    Shell(fmt::format("gfortran -O1 -fopenmp {} '{}' -o app", lines,
                      Source("tests/targets/runtimes/regions.f90")));
    const Json report = Briefly({Path("app")}, {"OMP_NUM_THREADS=1"});
    for (const char* name : {"relaxation::sweep::{omp#0}", "relaxation::sweep::{omp#1}"})
      EXPECT_GT(FunctionShare(MainGroup(report), name), 0.1) << name << lines;
  }
}

TEST_F(Languages, AssemblyWithoutASizeHasItsOwnNameOrNone) {
  WriteFile(Path("bare.s"), R"(.Lbare: jmp .Lbare
      .globl Work; .type Work, @function
      Work: push %rax; call label; pop %rax; ret
      label: push %rax; call .Lbare; pop %rax; ret)");
  Shell("gcc -c bare.s; gcc -O2 -g bare.o main.c -z noexecstack -o app");
  Briefly({Path("app")});
  ExpectEveryStackStartsWith({{""}, {""}, {"Work"}, CallsOfWork().back()});
}

TEST_F(Languages, PyPyIsOneRowThatPromisesNothing) {
  SKIP_WITHOUT("pypy3");
  const Json report =
      Briefly({Which("pypy3"), "-uc", "print('ready')\nx = 0\nwhile True: x = x * 0.9 + 1"});
  EXPECT_EQ(report["verdict"]["top_line"]["function"], "[PyPy interpreter]");
  EXPECT_TRUE(report["verdict"]["top_line"].at("gain").is_null());
  EXPECT_THAT(WarningText(report, "no-line-info"), HasSubstr("PyPy's lines cannot be read"));
}

TEST_F(Languages, AStrippedLibraryIsOneRowThatPromisesNothing) {
  WriteFile(
      Path("two.c"),
      R"(static __attribute__((noipa)) void A(void) { for (volatile int i = 0; i < 99999;) ++i; }
      static __attribute__((noipa)) void B(void) { for (volatile int i = 0; i < 88888;) ++i; }
      void Work(void) { for (;;) A(), B(); })");
  Shell("gcc -O1 -s -shared -fPIC two.c -o libtwo.so; gcc -O1 -g main.c $PWD/libtwo.so -o app");
  const Json report = Briefly({Path("app")});
  EXPECT_GT(Fraction(Named(MainGroup(report)["lines"], "function",
                           "[unnamed code in libtwo.so]")["self"]),
            0.95);
  EXPECT_TRUE(report["verdict"]["top_line"].at("gain").is_null());
  EXPECT_THAT(Stackpoll({"report"}).out, Not(HasSubstr("+0x")));
  EXPECT_THAT(Stackpoll({"report", "--all-frames"}).out, HasSubstr("libtwo.so+0x"));
}

TEST_F(Languages, CodeFromLlvmHasLinesAndCallersByEitherInterface) {
  SKIP_WITHOUT("clang", "lli", "llvm-link");
  Shell("clang -O1 -g -S -emit-llvm main.c work.c; llvm-link -S main.ll work.ll -o all.ll");
  const Words command = {Which("lli"), "-jit-kind=mcjit", "all.ll"};
  Briefly(command, {"JITDUMPDIR=/proc/none"});
  ExpectEveryStackStartsWith(CallsOfWork());

  Briefly(command, {"JITDUMPDIR=" + Path("")});
  if (!std::filesystem::exists(Path(".debug"))) GTEST_SKIP() << "this lli writes no jitdump";
  // A jitdump does not tell of inlined calls.
  ExpectEveryStackStartsWith({{"Work", "work.c", "The loop"}, CallsOfWork().back()});
}

// The goroutines take turns on the threads, and the main one only waits for them.
TEST_F(Languages, AGoProgramIsBlockedOnlyWhenNoGoroutineRuns) {
  SKIP_WITHOUT("go");
  WriteFile(Path("a.go"), R"(package main
      import ("fmt"; "runtime"; "sort")
      func main() { fmt.Println("ready"); done := make(chan bool)
        for { go func() { runtime.LockOSThread(); a := make([]int, 300000)
          for i := range a { a[i] = i * 7919 % 10007 }
          sort.Ints(a)
          runtime.UnlockOSThread(); done <- true }(); <-done } })");
  for (const char* options : {"-trimpath", "-ldflags='-s -w'"}) {
    SCOPED_TRACE(options);
    Shell(fmt::format("GOCACHE='{}' GOPATH=$PWD/go go build {} -o app a.go",
                      Built("tests/go-cache"), options));
    const Json report = Attach(*StartTarget({Path("app")}), {"-n", "400", "-r", "500"});
    EXPECT_LT(StateShare(MainGroup(report), "blocked"), 0.02 + FourSigma(0.02, 400));
    EXPECT_THAT(report["verdict"]["top_line"]["file"].dump(), HasSubstr("a.go"));
    EXPECT_EQ(report["verdict"]["top_line"]["line"], 6);
  }
}

TEST_F(Languages, AShellIsOneRowAndItsWaitLeadsToItsChild) {
  Shell("gcc -O1 -g main.c work.c -o app");
  // The shell works for a fifth of the time, however busy the machine is, and so keeps the verdict.
  const std::string script = R"(end=$((${EPOCHREALTIME/[.,]} + 400000))
      while ((${EPOCHREALTIME/[.,]} < end)); do :; done; timeout 2 ./app; true)";
  Stackpoll({"record", "-q", "-d", "2", "--", "bash", "-c", script});
  const Json report = ReportJson();
  EXPECT_THAT(report["verdict"]["top_line"]["file"].dump(), HasSubstr("work.c"));
  EXPECT_THAT(Stackpoll({"report"}).out, Not(HasSubstr("execute_command")));
}

TEST_F(Languages, NodesOwnWorkHasARowBesideFunctionsWithNames) {
  SKIP_WITHOUT("node");
  WriteFile(Path("a.js"),
            R"(function spin(x) { for (let i = 0; i < 1e6; ++i) x = x * 0.9 + 1; return x; }
      for (let i = 0; i < 9; ++i) spin(i);
      require('fs').writeSync(1, 'ready\n');
      for (let x = 0; ; require('crypto').pbkdf2Sync('a', 'b', 20000, 64, 'sha512')) x = spin(x);)");
  const Json report = Briefly({Which("node"), "--perf-basic-prof", "a.js"});
  std::filesystem::remove(fmt::format("/tmp/perf-{}.map", report["processes"][0]["pid"].dump()));
  double in_rows = 0;
  for (const Json& line : MainGroup(report)["lines"]) in_rows += Fraction(line["self"]);
  EXPECT_GT(in_rows, 0.99);
  const Json& top = report["verdict"]["top_line"];
  EXPECT_EQ(Fraction(top["total"]), Fraction(Named(MainGroup(report)["lines"], "function",
                                                   top["function"].get<std::string>())["total"]));
}

TEST_F(Languages, NodeIsToldHowToNameItsFunctionsAndThatWorks) {
  SKIP_WITHOUT("node");
  WriteFile(Path("a.js"),
            R"(function spin(x) { for (let i = 0; i < 1e6; ++i) x = x * 0.9 + 1; return x; }
      for (let i = 0; i < 9; ++i) spin(i);
      require('fs').writeSync(1, 'ready\n');
      for (let x = 0; ; ) x = spin(x);)");
  EXPECT_THAT(WarningText(Briefly({Which("node"), "a.js"}), "no-line-info"),
              HasSubstr("--perf-basic-prof"));
  const Json report = Briefly({Which("node"), "--perf-basic-prof", "a.js"});
  std::filesystem::remove(fmt::format("/tmp/perf-{}.map", report["processes"][0]["pid"].dump()));
  EXPECT_THAT(report["verdict"]["top_line"]["function"].dump(), HasSubstr("a.js"));
  EXPECT_THAT(WarningCodes(report),
              testing::Each(testing::Not(testing::AnyOf("no-line-info", "incomplete-stacks"))));
}

using SourceFiles = Languages;

TEST_F(SourceFiles, HaveTheirLinesCountedAsTheCompilerDoes) {
  const std::string plain = ReadFile(Path("work.c")).value();
  for (const std::string& text :
       {"\r" + plain, ReplaceAll(plain, "\n", "\r"), ReplaceAll(plain, "\n", "\r\r\n"),
        ReplaceAll(plain, "  for (", std::string(1200, ' ') + "for (")}) {
    WriteFile(Path("work.c"), text);
    Shell("gcc -O2 -g main.c work.c -o app");
    Briefly({Path("app")});
    EXPECT_THAT(Stackpoll({"report"}).out, HasSubstr("(`for (unsigned long end"));
  }
}

TEST_F(SourceFiles, ThatCannotBeShownAreSaidToBeSo) {
  Shell("gcc -O2 -g main.c work.c -o app; iconv -t UTF-16 work.c >wide; mv wide work.c");
  EXPECT_THAT(WarningText(Briefly({Path("app")}), "no-source"), HasSubstr("work.c is in UTF-16"));
  Shell("truncate -s 21M work.c");
  EXPECT_THAT(WarningText(Briefly({Path("app")}), "no-source"), HasSubstr("larger than 16 MiB"));
}

TEST_F(SourceFiles, WithRelativePathsAreNeverTakenFromOurFolder) {
  Shell(R"(mkdir -p theirs/out && mv main.c work.c theirs && yes 'a stranger' | head -99 >work.c
      cd theirs && gcc -O2 -g -fdebug-prefix-map=$PWD=. main.c work.c -o app && cp app out)");
  const auto text = [&](const char* program, const char* folder) {
    const auto target = StartTarget({Path(program)}, {.directory = Path(folder)});
    Attach(*target, {"-n", "5"});
    return Stackpoll({"annotate"}).out;
  };
  EXPECT_THAT(text("theirs/app", "theirs/out"), HasSubstr("for (unsigned long end"));
  EXPECT_THAT(text("theirs/out/app", "theirs"), HasSubstr("for (unsigned long end"));
  EXPECT_THAT(text("theirs/out/app", "theirs/out"),
              testing::AllOf(HasSubstr("work.c"), Not(HasSubstr("a stranger"))));
}

using WhatPeopleType = Languages;

TEST_F(WhatPeopleType, Works) {
  const auto one = StartTarget({"shares", "blocked"});
  const auto other = StartTarget({"shares", "blocked"});
  const std::string pids = fmt::format(" {}\n{}\n", one->pid(), other->pid());
  const Outcome recorded = Stackpoll({pids, "-n", "0.1k", "-r", "2k"});
  ASSERT_EQ(recorded.status, 0) << recorded.err;
  const Json report = ReportJson({"--confidence", "99"});
  EXPECT_EQ(report["processes"].size(), 2);
  EXPECT_EQ(report["samples"], 100);
  EXPECT_EQ(report["confidence"], 0.99);
  for (const char* name : {"a.HTML", "a.htm"}) {
    Stackpoll({"report", "-o", name});
    EXPECT_THAT(ReadFile(Path(name)).value_or("").substr(0, 200), HasSubstr("<html")) << name;
  }
  EXPECT_THAT(Stackpoll({"report", "-o", "a.svg"}).err, HasSubstr("name it .html"));
  EXPECT_THAT(Stackpoll({one->pid_text(), "-o", "b.html"}).err, HasSubstr("stackpoll report"));
  EXPECT_FALSE(std::filesystem::exists(Path("b.html")));
}

TEST_F(WhatPeopleType, ACommandThatCannotRunOrBeSampledIsToldWhy) {
  Shell(R"(printf '#!/bin/sh\r\n' >cr; printf '#!/no/sh -e\n' >lost; chmod +x cr lost)");
  EXPECT_THAT(Stackpoll({"record", "--", "./cr"}).err, HasSubstr("ends with CR LF"));
  EXPECT_THAT(Stackpoll({"record", "--", "./lost"}).err, HasSubstr("/no/sh does not exist"));

  WriteFile(Path("small.c"), R"(void _start(void) { for (volatile int i = 0; i < 400000000;) ++i;
      __asm__("mov $1, %eax; mov $7, %ebx; int $0x80"); })");
  Shell("gcc -m32 -nostdlib -static small.c -o small");
  const Outcome outcome = Stackpoll({"record", "--", "./small"});
  if (outcome.status == 126) GTEST_SKIP() << "this kernel runs no 32-bit programs";
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, HasSubstr("it is not an x86-64 program"));
}

}  // namespace
}  // namespace stackpoll::test
