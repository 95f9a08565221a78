file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stackpoll_sampler STATIC ${sources})
target_link_libraries(stackpoll_sampler
  PUBLIC stackpoll_elf stackpoll_python
  PRIVATE fmt::fmt libunwind::remote PkgConfig::libdw Zydis::Zydis)
