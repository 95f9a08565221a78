# What tests look at that needs the CUDA toolkit to be built.
add_shared_library(fake_cupti fake_cuda/cupti.cc)
target_sources(fake_cupti PRIVATE fake_cuda/pm_sampling.cc)
target_link_libraries(fake_cupti PRIVATE fake_driver stackpoll_cupti_headers)
set_target_properties(fake_cupti PROPERTIES
  OUTPUT_NAME cupti SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY fake_cuda)
add_shared_library(fake_nvml fake_cuda/nvml.cc)
set_target_properties(fake_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_cuda)
add_program(fake_nvtx_program fake_cuda/nvtx_program.cc)
target_link_libraries(fake_nvtx_program PRIVATE fake_driver stackpoll_cupti_headers)
target_link_options(fake_nvtx_program PRIVATE LINKER:--disable-new-dtags)

add_program(fake_collector fake_cuda/collector.cc)
target_link_libraries(fake_collector PRIVATE fake_cupti fake_driver stackpoll_cupti_headers)
target_link_options(fake_collector PRIVATE LINKER:--disable-new-dtags)

add_shared_library(widen_races targets/cuda/widen_races.cc -fno-builtin)

function(set_up_cuda_program name)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -O3 -g -lineinfo ${ARGN})
  add_dependencies(test_programs ${name})
endfunction()

function(add_cuda_program name source)
  add_executable(${name} ${source})
  set_up_cuda_program(${name} ${ARGN})
endfunction()

add_library(cuda_library SHARED targets/cuda/cuda_cases.cu)
set_up_cuda_program(cuda_library)
add_cuda_program(cuda_cases targets/cuda/cuda_cases.cu)
add_cuda_program(known_shares targets/cuda/known_shares.cu -Xfatbin=-compress-all)
add_cuda_program(known_shares_separate targets/cuda/known_shares.cu)
set_target_properties(known_shares_separate PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
add_cuda_program(planted_gpu targets/cuda/planted_gpu.cu)
# ptxas warns of its launch bounds on GPUs with smaller SMs.
add_cuda_program(kernel_faults targets/cuda/kernel_faults.cu -Xptxas=-w)
add_cuda_program(library_code targets/cuda/library_code.cu)
add_cuda_program(cuda_polling targets/cuda/polling.cu)
add_cuda_program(endless targets/cuda/endless.cu)
add_cuda_program(graph_cases targets/cuda/graph_cases.cu)
add_cuda_program(device_launch targets/cuda/device_launch.cu -Xfatbin=-compress-all)
add_library(device_launch_library SHARED targets/cuda/device_launch.cu)
set_up_cuda_program(device_launch_library -Xfatbin=-compress-all)
add_cuda_program(quiet_captures targets/cuda/quiet_captures.cu)
target_link_libraries(quiet_captures PRIVATE CUDA::cuda_driver)
set_target_properties(quiet_captures PROPERTIES SKIP_BUILD_RPATH ON)
if(CUPTI_LIBRARY)
  add_cuda_program(other_tools targets/cuda/other_tools.cu)
  target_link_libraries(other_tools PRIVATE stackpoll_cupti_headers "${CUPTI_LIBRARY}")
endif()

function(add_driver_program name)
  add_program(${name} targets/cuda/driver_program.cc -fno-exceptions ${ARGN})
  target_link_libraries(${name} PRIVATE CUDA::cuda_driver)
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()

add_driver_program(driver_program)
# The toolkit's stand-in for the driver, whose every call fails.
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stub_driver")
file(COPY_FILE "${CUDA_cuda_driver_LIBRARY}" "${CMAKE_CURRENT_BINARY_DIR}/stub_driver/libcuda.so.1"
  ONLY_IF_DIFFERENT)

# scripts/test installs these from conda-forge.
set(conda "${PROJECT_SOURCE_DIR}/build/conda")
set(old_system "${conda}/x86_64-conda-linux-gnu/sysroot")
if(EXISTS "${old_system}")
  add_driver_program(driver_program_old_glibc "--sysroot=${old_system}")
  target_link_options(driver_program_old_glibc PRIVATE
    "--sysroot=${old_system}" "-B${old_system}/usr/lib64" "-L${old_system}/usr/lib64"
    LINKER:--no-as-needed,-ldl,--as-needed)  # The real driver needs libdl.
  file(GLOB old_libraries "${old_system}/lib64/*")
  # CUPTI needs libgcc_s, and the system's would need the system's libc.
  file(COPY ${old_libraries} "${conda}/lib/libgcc_s.so.1" DESTINATION old_glibc)
endif()
find_program(NVDISASM nvdisasm HINTS "${CUDAToolkit_BIN_DIR}" "${conda}/bin")
if(NVDISASM)
  file(CREATE_LINK "${NVDISASM}" "${CMAKE_CURRENT_BINARY_DIR}/nvdisasm" SYMBOLIC)
endif()

set(source "${CMAKE_CURRENT_SOURCE_DIR}/targets/cuda/kernels.cu")
function(add_device_code file)
  add_custom_command(OUTPUT ${file} DEPENDS "${source}"
    COMMAND "${CMAKE_CUDA_COMPILER}" ${ARGN} -o ${file} "${source}")
  set(device_code ${device_code} ${file} PARENT_SCOPE)
endfunction()

add_device_code(hopper.cubin -cubin -arch=sm_90 -lineinfo)
add_device_code(turing.cubin -cubin -arch=sm_75 -lineinfo)
add_device_code(separate.cubin -cubin -arch=sm_90 -lineinfo -rdc=true)
add_device_code(no_lines.cubin -cubin -arch=sm_90)
add_device_code(debug.cubin -cubin -arch=sm_90 -G)
set(fat -fatbin -lineinfo -gencode=arch=compute_75,code=compute_75 -gencode=arch=compute_90,code=sm_90)
add_device_code(plain.fatbin ${fat} -no-compress)
set(architectures 80 86 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100 120)
  add_device_code(lz4.fatbin ${fat} -Xfatbin=-compress-all --compress-mode=speed)
  add_device_code(zstd.fatbin ${fat} -Xfatbin=-compress-all --compress-mode=size)
endif()
set(source "${CMAKE_CURRENT_SOURCE_DIR}/targets/cuda/kernel_faults.cu")
list(TRANSFORM architectures REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1")
add_device_code(faults.fatbin -fatbin -lineinfo -std=c++20 -Xptxas=-w
  "-I${PROJECT_SOURCE_DIR}" ${architectures})
add_custom_target(device_code DEPENDS ${device_code})
add_dependencies(test_programs device_code gpu_phases)
