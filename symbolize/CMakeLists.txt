add_layer(USES elf LINKS PkgConfig::compression PkgConfig::libdw)
target_include_directories(stackpoll_symbolize SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
