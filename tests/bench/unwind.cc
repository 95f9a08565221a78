// Unwinds one copy of a running thread's stack again and again, with stackpoll and with libdw in
// turn. Prints the frames, then a line for each round with the nanoseconds that each took.
//
//   bench_unwind PID ROUNDS
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include <thread>

#include "process/ptrace/seized_thread.h"
#include "unwind/stack_walker.h"

namespace stackpoll {
namespace {

class LibdwWalker {
 public:
  LibdwWalker(pid_t pid, const StackCopy& copy) : pid_(pid), copy_(copy) {
    static constexpr Dwfl_Callbacks kFiles{.find_elf = dwfl_linux_proc_find_elf,
                                           .find_debuginfo = dwfl_build_id_find_debuginfo};
    static constexpr Dwfl_Thread_Callbacks kThreads{
        .next_thread = [](Dwfl*, void*, void**) { return 0; },
        .get_thread =
            [](Dwfl*, pid_t, void* self, void** thread) {
              *thread = self;
              return true;
            },
        .memory_read = ReadWord,
        .set_initial_registers = SetRegisters};
    dwfl_.reset(dwfl_begin(&kFiles));
    if (!dwfl_ || dwfl_linux_proc_report(dwfl_.get(), pid) != 0 ||
        dwfl_report_end(dwfl_.get(), nullptr, nullptr) != 0 ||
        !dwfl_attach_state(dwfl_.get(), nullptr, pid, &kThreads, this)) {
      throw std::runtime_error(dwfl_errmsg(-1));
    }
  }

  std::size_t Walk() {
    pcs_.clear();
    const auto keep = [](Dwfl_Frame* frame, void* self) -> int {
      dwfl_frame_pc(frame, &static_cast<LibdwWalker*>(self)->pcs_.emplace_back(), nullptr);
      return DWARF_CB_OK;
    };
    dwfl_getthread_frames(dwfl_.get(), pid_, keep, this);
    return pcs_.size();
  }

 private:
  static bool ReadWord(Dwfl* /*dwfl*/, Dwarf_Addr address, Dwarf_Word* result, void* self) {
    const auto word = static_cast<LibdwWalker*>(self)->copy_.WordAt(RuntimeAddress{address});
    *result = word.value_or(0);
    return word.has_value();
  }

  static bool SetRegisters(Dwfl_Thread* thread, void* self) {
    const auto& values = static_cast<LibdwWalker*>(self)->copy_.registers.values;
    std::vector<Dwarf_Word> words;
    words.reserve(values.size());
    for (const auto& value : values) words.push_back(value.value_or(0));
    return dwfl_thread_state_registers(thread, 0, static_cast<unsigned>(words.size()),
                                       words.data());
  }

  pid_t pid_;
  const StackCopy& copy_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_{nullptr, dwfl_end};
  std::vector<Dwarf_Addr> pcs_;
};

StackCopy CopyOf(pid_t pid, const MemoryMap& map) {
  std::optional<SeizedThread> thread = SeizedThread::Interrupt(pid, pid);
  if (!thread) throw std::runtime_error("cannot stop the process");
  while (thread->Poll() == SeizedThread::Status::kRunning) std::this_thread::yield();
  return CopyStoppedStack(*thread, map);
}

double NanosecondsOf(std::size_t frames, const auto& walk) {
  constexpr int kWalks = 2000;
  const Time began = Clock::now();
  for (int i = 0; i < kWalks; ++i) {
    if (walk() != frames) throw std::runtime_error("the two unwinders disagree");
  }
  return 1e9 * Seconds(Clock::now() - began) / kWalks;
}

void Compare(pid_t pid, int rounds) {
  const Process process(pid);
  const AddressSpace space(process);
  const std::shared_ptr<const MemoryMap> map = space.current();
  const StackCopy copy = CopyOf(pid, *map);
  StackWalker ours(space.debug_search());
  LibdwWalker theirs(pid, copy);
  const std::size_t frames = theirs.Walk();
  ours.Walk(copy, *map);
  fmt::print("{}\n", frames);
  for (int round = 0; round < rounds; ++round) {
    fmt::print("{} {}\n",
               NanosecondsOf(frames, [&] { return ours.Walk(copy, *map).stack.frames.size(); }),
               NanosecondsOf(frames, [&] { return theirs.Walk(); }));
  }
}

}  // namespace
}  // namespace stackpoll

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: bench_unwind PID ROUNDS");
  stackpoll::Compare(std::stoi(argv[1]), std::stoi(argv[2]));
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
