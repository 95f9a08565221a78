# What the profiler and the agent both contain.
add_library(stackpoll_channel STATIC channel.cc protocol.cc)
target_link_libraries(stackpoll_channel PUBLIC stackpoll_base)

add_library(stackpoll_gpu STATIC
  agent_link.cc arch_x86_64.cc attach.cc correlator.cc cuda_calls.cc gpu_load.cc installation.cc
  loader.cc safe_point.cc troubles.cc)
target_link_libraries(stackpoll_gpu
  PUBLIC stackpoll_channel stackpoll_profile stackpoll_sampler stackpoll_symbolize
  PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
file(RELATIVE_PATH agent_from_bin "/${CMAKE_INSTALL_BINDIR}" "/${STACKPOLL_AGENT_DIRECTORY}")
target_compile_definitions(stackpoll_gpu PRIVATE
  STACKPOLL_AGENT_FILE="libstackpoll-agent.so"
  STACKPOLL_AGENT_FROM_BIN="${agent_from_bin}"
  STACKPOLL_CUPTI_DIRECTORY="${STACKPOLL_CUPTI_DIRECTORY}")

if(STACKPOLL_HAS_CUDA)
  # The agent lives in programs that know nothing of it. So it exports two symbols, carries its own
  # C++ runtime, and is compiled from source here to stay free of any sanitizer's runtime.
  add_library(stackpoll_agent MODULE
    ../base/files.cc channel.cc protocol.cc agent/cupti_library.cc agent/driver.cc
    agent/driver_calls.cc agent/entry.cc agent/gate.cc
    agent/hooks.cc agent/pc_sampler.cc agent/session.cc agent/tracer.cc)
  target_link_libraries(stackpoll_agent PRIVATE
    stackpoll_warnings stackpoll_cupti_headers Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(stackpoll_agent PRIVATE
    -static-libstdc++ -static-libgcc
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/agent/exports.map"
    "LINKER:-z,nodelete,-z,now,-z,defs,--gc-sections")
  set_target_properties(stackpoll_agent PROPERTIES
    OUTPUT_NAME stackpoll-agent
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${STACKPOLL_AGENT_DIRECTORY}")
  install(TARGETS stackpoll_agent LIBRARY DESTINATION "${STACKPOLL_AGENT_DIRECTORY}")
endif()
