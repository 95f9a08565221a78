add_layer(USES elf python LINKS PkgConfig::libdw Zydis::Zydis)
