# The programs and libraries that tests look at. They are built as a user's would be, optimised and
# without sanitizers, whatever the build type.
add_custom_target(test_programs)
add_dependencies(test_programs host_phases)

function(set_up_program name)
  target_link_libraries(${name} PRIVATE stackpoll_whole_tree Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE -O2 -g -fomit-frame-pointer ${ARGN})
  add_dependencies(test_programs ${name})
endfunction()

function(add_program name source)
  add_executable(${name} ${source})
  set_up_program(${name} ${ARGN})
endfunction()

function(add_shared_library name source)
  add_library(${name} SHARED ${source})
  set_up_program(${name} ${ARGN})
endfunction()

add_program(shares_frame_pointers targets/shares.cc -fno-omit-frame-pointer)
add_program(shares_no_lines targets/shares.cc -g0)
add_program(shares_stripped targets/shares.cc -g0)
target_link_options(shares_stripped PRIVATE -s)
add_shared_library(plugin targets/plugin.cc)
add_shared_library(guest targets/guest.cc)
add_shared_library(hanging_kernel targets/hanging_kernel.cc)
add_program(bench_workloads bench/workloads.cc)

function(add_stacks_program name)
  add_program(${name} targets/stacks.cc ${ARGN})
  target_link_libraries(${name} PRIVATE plugin)
endfunction()

add_stacks_program(stacks)
add_stacks_program(stacks_frame_pointers -fno-omit-frame-pointer)
add_stacks_program(stacks_debug_frame -fno-asynchronous-unwind-tables -fno-exceptions)
foreach(linker lld mold)
  find_program(${linker}_PROGRAM ld.${linker})
  if(${linker}_PROGRAM)
    add_stacks_program(stacks_${linker})
    target_link_options(stacks_${linker} PRIVATE -fuse-ld=${linker})
  endif()
endforeach()

# Every other file in targets/ is a program of its own.
file(GLOB sources CONFIGURE_DEPENDS targets/*.cc)
foreach(source ${sources})
  get_filename_component(name "${source}" NAME_WE)
  if(NOT TARGET ${name})
    add_program(${name} "${source}")
  endif()
endforeach()

add_shared_library(fake_driver fake_cuda/driver.cc -g0)
target_link_options(fake_driver PRIVATE -s)
set_target_properties(fake_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_cuda)
add_program(fake_cuda_program fake_cuda/program.cc)
add_shared_library(fake_cuda_library fake_cuda/program.cc)
foreach(name fake_cuda_program fake_cuda_library)
  target_link_libraries(${name} PRIVATE fake_driver)
  # An RPATH, unlike a RUNPATH, also wins over a real driver on LD_LIBRARY_PATH.
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
endforeach()

if(STACKPOLL_HAS_CUDA)
  include(cuda_programs.cmake)
endif()
