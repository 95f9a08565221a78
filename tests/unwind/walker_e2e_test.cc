// Walking by remembered rules gives what libunwind gives at every step, on copies of real stacks.
#include <thread>

#include "process/ptrace/seized_thread.h"
#include "tests/support/end_to_end.h"
#include "unwind/stack_walker.h"

namespace stackpoll::test {
namespace {

class Rules : public EndToEnd {
 protected:
  static StackCopy CopyOf(pid_t pid, const MemoryMap& map) {
    SeizedThread thread = SeizedThread::Interrupt(pid, pid).value();
    while (thread.Poll() == SeizedThread::Status::kRunning) std::this_thread::yield();
    return CopyStack(pid, Registers::FromPtrace(thread.registers()), map);
  }

  // Also without the frame pointer, as /proc gives a stack, and cut short, as perf can.
  static void Compare(StackWalker& walker, StackCopy copy, const MemoryMap& map) {
    for (int variant = 0; variant < 3; ++variant) {
      if (variant == 1) copy.registers.values[Registers::kFramePointer].reset();
      if (variant == 2) copy.top.bytes.resize(copy.top.bytes.size() / 8);
      const auto facts = [](const StackWalker::Result& result) {
        return std::tuple{result.stack.frames,      result.sps,
                          result.modules,           result.stack.complete,
                          result.stack.cut,         result.left_the_copy,
                          result.met_unmapped_code, result.unplaced.has_value()};
      };
      EXPECT_TRUE(facts(walker.Walk(copy, map)) == facts(walker.WalkByCfi(copy, map)))
          << "variant " << variant << " at " << std::hex << copy.registers.pc();
    }
  }

  // Returns the pcs at which the stacks were taken.
  std::set<std::uint64_t> CompareOn(const Words& command, int copies) const {
    const auto target = StartTarget(command);
    const Process process(target->pid());
    AddressSpace space(process);
    StackWalker walker(space.debug_search());
    std::set<std::uint64_t> pcs;
    for (int i = 0; i < copies && !HasFailure(); ++i) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      const std::shared_ptr<const MemoryMap> map = space.Refresh();
      StackCopy copy = CopyOf(target->pid(), *map);
      pcs.insert(copy.registers.pc());
      Compare(walker, std::move(copy), *map);
    }
    return pcs;
  }
};

TEST_F(Rules, AgreeWithLibunwindOnAwkwardStacks) {
  for (const char* program : {"stacks", "stacks_frame_pointers", "stacks_debug_frame"}) {
    for (const char* name : {"plain", "deep", "too-deep", "handler", "alternate-stack", "noreturn",
                             "context", "alloca", "plt", "no-record", "wrong-record"}) {
      SCOPED_TRACE(std::string{program} + " " + name);
      CompareOn({program, name}, 10);
    }
  }
}

TEST_F(Rules, AgreeWithLibunwindAllOverAnInterpreter) {
  constexpr const char* kScript =
      "import ast, json\nprint('ready')\ntext = open(json.__file__).read()\n"
      "while True: json.loads(json.dumps(ast.dump(ast.parse(text))))";
  EXPECT_GT(CompareOn({"/usr/bin/python3", "-uc", kScript}, 1000).size(), 100);
}

}  // namespace
}  // namespace stackpoll::test
