cmake_minimum_required(VERSION 3.25)
project(stackpoll VERSION 0.4.0 LANGUAGES CXX)

option(STACKPOLL_CUDA "Build the GPU agent if the CUDA toolkit is found" ON)
option(STACKPOLL_TESTS "Build the tests if GoogleTest is found" ON)
option(STACKPOLL_WERROR "Treat compiler warnings as errors" OFF)
set(STACKPOLL_SANITIZE "" CACHE STRING "Sanitizers for the profiler, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 takes longer to build, for loops that we do not have.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of the time that a file takes to build goes into headers that its neighbours share.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "Files in a batch; 0 for all")
function(build_in_batches)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON)
endfunction()

include(GNUInstallDirs)
set(STACKPOLL_AGENT_DIRECTORY "lib/stackpoll")

include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/layers.cmake)

add_library(stackpoll_warnings INTERFACE)
target_compile_options(stackpoll_warnings INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wno-missing-field-initializers
  $<$<BOOL:${STACKPOLL_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # False alarms inside std::string; GCC bug 105329.
  target_compile_options(stackpoll_warnings INTERFACE -Wno-restrict)
endif()

# For what is outside the layers: tests, examples and packaging.
add_library(stackpoll_whole_tree INTERFACE)
target_link_libraries(stackpoll_whole_tree INTERFACE stackpoll_warnings)
target_include_directories(stackpoll_whole_tree INTERFACE "${PROJECT_SOURCE_DIR}")

add_library(stackpoll_options INTERFACE)
target_link_libraries(stackpoll_options INTERFACE stackpoll_warnings)
target_compile_definitions(stackpoll_options INTERFACE STACKPOLL_VERSION="${PROJECT_VERSION}")
if(STACKPOLL_SANITIZE)
  target_compile_options(stackpoll_options INTERFACE
    -fsanitize=${STACKPOLL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(stackpoll_options INTERFACE -fsanitize=${STACKPOLL_SANITIZE})
endif()

# A sample travels down this list, and each folder uses only those before it.
foreach(folder base elf python process unwind symbolize profile runtimes sampler gpu record analysis
               report cli examples)
  add_subdirectory(${folder})
endforeach()

# A build with sanitizers is not one to hand out, and cannot always run where it is made.
if(NOT STACKPOLL_SANITIZE)
  add_subdirectory(packaging)
endif()

if(STACKPOLL_TESTS)
  find_package(GTest CONFIG QUIET)
  if(TARGET GTest::gmock)
    enable_testing()
    add_subdirectory(tests)
  else()
    message(STATUS "GoogleTest and GoogleMock not found: the tests are left out")
  endif()
endif()
