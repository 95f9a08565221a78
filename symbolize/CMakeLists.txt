add_layer(USES elf LINKS PkgConfig::compression PkgConfig::libdw)
