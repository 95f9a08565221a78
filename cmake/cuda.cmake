# Sets STACKPOLL_HAS_CUDA. The agent needs CUPTI's headers only; examples and tests need nvcc.
set(STACKPOLL_HAS_CUDA OFF)
set(STACKPOLL_CUPTI_DIRECTORY "")

if(STACKPOLL_CUDA)
  find_package(CUDAToolkit 12.4 QUIET)
endif()
if(STACKPOLL_CUDA AND CUDAToolkit_FOUND)
  cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
  find_path(CUPTI_INCLUDE_DIR cupti_pcsampling.h
    HINTS ${CUDAToolkit_INCLUDE_DIRS} "${toolkit}/extras/CUPTI/include")
  find_library(CUPTI_LIBRARY cupti HINTS "${CUDAToolkit_LIBRARY_DIR}" "${toolkit}/extras/CUPTI/lib64")
  if(CUPTI_INCLUDE_DIR AND CUPTI_LIBRARY)
    set(STACKPOLL_HAS_CUDA ON)
  endif()
endif()

if(NOT STACKPOLL_HAS_CUDA)
  message(STATUS "No CUDA toolkit with CUPTI: building without the GPU agent")
  return()
endif()

message(STATUS "CUDA ${CUDAToolkit_VERSION}: building the GPU agent")
cmake_path(GET CUPTI_LIBRARY PARENT_PATH STACKPOLL_CUPTI_DIRECTORY)
add_library(stackpoll_cupti_headers INTERFACE)
target_include_directories(stackpoll_cupti_headers SYSTEM INTERFACE
  "${CUPTI_INCLUDE_DIR}" ${CUDAToolkit_INCLUDE_DIRS})

# Machine code for Hopper, and PTX that the driver compiles for any other GPU from Turing on.
set(CMAKE_CUDA_ARCHITECTURES "75-virtual;90-real" CACHE STRING "For the examples and tests")
set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}" CACHE FILEPATH "")
set(CMAKE_CUDA_STANDARD 17)
enable_language(CUDA)
