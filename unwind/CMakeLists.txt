add_layer(USES process LINKS libunwind::remote PkgConfig::libdw)
