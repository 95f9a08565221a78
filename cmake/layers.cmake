# Makes the current top folder the library stackpoll_FOLDER, from all of its sources.
#
#   add_layer([USES FOLDER...] [LINKS LIBRARY...] [EXCEPT REGEX])
function(add_layer)
  cmake_parse_arguments(PARSE_ARGV 0 layer "" EXCEPT "USES;LINKS")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB_RECURSE sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.cc)
  if(layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${layer_EXCEPT}")
  endif()
  add_library(stackpoll_${folder} STATIC ${sources})
  build_in_batches(stackpoll_${folder})
  list(TRANSFORM layer_USES PREPEND stackpoll_)
  target_link_libraries(stackpoll_${folder}
    PUBLIC stackpoll_options ${layer_USES} PRIVATE ${layer_LINKS})
endfunction()
