add_library(stackpoll_base STATIC files.cc own_command.cc shrinking_files.cc)
target_link_libraries(stackpoll_base PUBLIC stackpoll_options Threads::Threads)
