add_library(stackpoll_sampler STATIC
  address_space.cc arch_x86_64.cc module.cc permission.cc priority.cc process.cc procfs.cc
  ptrace_engine.cc sampler.cc schedule.cc seized_thread.cc stack_copy.cc thread_watch.cc
  unwind_stage.cc unwinder.cc)
target_link_libraries(stackpoll_sampler
  PUBLIC stackpoll_base
  PRIVATE fmt::fmt libunwind::remote Zydis::Zydis)
