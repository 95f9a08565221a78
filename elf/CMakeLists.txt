add_layer(USES base LINKS PkgConfig::libdw PkgConfig::compression ${CMAKE_DL_LIBS})
