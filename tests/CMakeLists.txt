  add_executable(cuda_cases gpu/cuda_cases.cu)
  target_compile_options(cuda_cases PRIVATE -O3 -g -lineinfo)
