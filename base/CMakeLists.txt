add_layer(LINKS PkgConfig::utf8proc)
target_link_libraries(stackpoll_base PUBLIC fmt::fmt Threads::Threads)
