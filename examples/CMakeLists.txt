# Optimised and with line information, whatever the build type: as a user would profile them.
add_executable(host_phases host_phases.cc)
target_link_libraries(host_phases PRIVATE stackpoll_whole_tree)
target_compile_options(host_phases PRIVATE -O2 -g)
add_custom_target(all_examples DEPENDS host_phases)

if(STACKPOLL_HAS_CUDA)
  add_executable(gpu_phases gpu_phases.cu)
  target_compile_options(gpu_phases PRIVATE -O3 -g -lineinfo)
  add_dependencies(all_examples gpu_phases)
endif()
