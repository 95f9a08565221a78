add_library(stackpoll_profile STATIC
  builder.cc database.cc output_file.cc reader.cc sqlite_vfs.cc validate.cc writer.cc)
target_link_libraries(stackpoll_profile PUBLIC stackpoll_base PRIVATE fmt::fmt SQLite::SQLite3)
