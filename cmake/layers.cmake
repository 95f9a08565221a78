# Makes the current top folder the library stackpoll_FOLDER, from all of its sources.
#
# It sees its own headers and those of the folders that it uses, and no others. Those must have been
# added before it. So the compiler refuses an include of a later folder, and CMake a use of one.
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

  set(headers "${PROJECT_BINARY_DIR}/include/${folder}")
  file(MAKE_DIRECTORY "${headers}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${headers}/${folder}" SYMBOLIC)
  target_include_directories(stackpoll_${folder} PUBLIC "${headers}")

  list(TRANSFORM layer_USES PREPEND stackpoll_)
  foreach(used ${layer_USES})
    if(NOT TARGET ${used})
      message(FATAL_ERROR "${folder}/ may use only the folders before it, and ${used} is none")
    endif()
  endforeach()
  target_link_libraries(stackpoll_${folder}
    PUBLIC stackpoll_options ${layer_USES} PRIVATE ${layer_LINKS})
endfunction()
