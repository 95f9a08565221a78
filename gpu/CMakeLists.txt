# What the profiler and the agent both contain.
add_library(stackpoll_channel STATIC channel.cc protocol.cc)
target_link_libraries(stackpoll_channel PUBLIC stackpoll_base)

add_library(stackpoll_gpu STATIC
  agent_link.cc arch_x86_64.cc attach.cc cold_start.cc container.cc correlator.cc cubin_finder.cc
  cuda_calls.cc gpu_load.cc installation.cc kernel_code.cc loader.cc moments.cc safe_point.cc
  stack_owners.cc staging.cc thread_hold.cc thread_state.cc troubles.cc work_ledger.cc)
target_link_libraries(stackpoll_gpu
  PUBLIC stackpoll_channel stackpoll_profile stackpoll_sampler stackpoll_symbolize
  PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
file(RELATIVE_PATH agent_from_bin "/${CMAKE_INSTALL_BINDIR}" "/${STACKPOLL_AGENT_DIRECTORY}")
target_compile_definitions(stackpoll_gpu PRIVATE
  STACKPOLL_AGENT_FILE="libstackpoll-agent.so"
  STACKPOLL_AGENT_FROM_BIN="${agent_from_bin}"
  STACKPOLL_CUPTI_DIRECTORY="${STACKPOLL_CUPTI_DIRECTORY}")

if(STACKPOLL_HAS_CUDA)
  add_subdirectory(agent)
endif()
