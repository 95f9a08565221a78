add_layer()
target_link_libraries(stackpoll_base PUBLIC fmt::fmt Threads::Threads)
