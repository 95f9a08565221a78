add_library(stackpoll_symbolize STATIC
  arch_x86_64.cc compile_unit.cc cubin.cc demangle.cc download_watch.cc dwarf_file.cc fat_binary.cc
  function_name.cc isolated_symbolizer.cc jit_symbols.cc line_table.cc naming_helper.cc naming_protocol.cc
  owned_files.cc split_unit.cc symbol_table.cc symbolizer.cc)
target_link_libraries(stackpoll_symbolize PUBLIC stackpoll_elf
  PRIVATE fmt::fmt PkgConfig::compression PkgConfig::libdw)
