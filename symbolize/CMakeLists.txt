add_library(stackpoll_symbolize STATIC
  cubin.cc demangle.cc source_file.cc symbol_table.cc symbolizer.cc)
target_link_libraries(stackpoll_symbolize PUBLIC stackpoll_base PRIVATE PkgConfig::libdw)
