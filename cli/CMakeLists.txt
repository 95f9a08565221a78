add_layer(USES record report LINKS CLI11::CLI11 EXCEPT "^main.cc$")

add_executable(stackpoll main.cc)
target_link_libraries(stackpoll PRIVATE stackpoll_cli)
set_target_properties(stackpoll PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR}")
if(STACKPOLL_HAS_CUDA)
  add_dependencies(stackpoll stackpoll_agent)
endif()
install(TARGETS stackpoll)
