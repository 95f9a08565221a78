file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
add_library(stackpoll_cli STATIC ${sources})
target_link_libraries(stackpoll_cli
  PUBLIC stackpoll_gpu stackpoll_report
  PRIVATE CLI11::CLI11 fmt::fmt)

add_executable(stackpoll main.cc)
target_link_libraries(stackpoll PRIVATE stackpoll_cli)
set_target_properties(stackpoll PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR}")
if(STACKPOLL_HAS_CUDA)
  add_dependencies(stackpoll stackpoll_agent)
endif()
install(TARGETS stackpoll)
