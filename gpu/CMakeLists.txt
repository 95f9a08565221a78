# What the profiler and the agent both contain.
add_library(stackpoll_channel STATIC channel.cc protocol.cc)
target_link_libraries(stackpoll_channel PUBLIC stackpoll_base)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(channel|protocol).cc$")
add_library(stackpoll_gpu STATIC ${sources})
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
