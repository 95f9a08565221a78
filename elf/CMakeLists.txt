add_library(stackpoll_elf STATIC debug_files.cc debuginfod.cc elf_file.cc elf_writer.cc)
target_link_libraries(stackpoll_elf
  PUBLIC stackpoll_base
  PRIVATE fmt::fmt PkgConfig::libdw PkgConfig::compression ${CMAKE_DL_LIBS})
