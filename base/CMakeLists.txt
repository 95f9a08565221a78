add_library(stackpoll_base STATIC
  descriptors.cc draft.cc files.cc own_command.cc path_walk.cc save_file.cc secret_names.cc
  secrets.cc shrinking_files.cc write_error.cc)
target_link_libraries(stackpoll_base PUBLIC stackpoll_options Threads::Threads)
