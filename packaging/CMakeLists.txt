# The man page and the completions are templates, filled in from the parser's own definitions.
add_executable(fill_template bash_completion.cc fill_template.cc man_page.cc zsh_completion.cc)
target_link_libraries(fill_template PRIVATE stackpoll_cli stackpoll_whole_tree)
target_compile_options(fill_template PRIVATE -O0)
build_in_batches(fill_template)

function(install_filled template folder name)
  set(output "${PROJECT_BINARY_DIR}/share/${folder}/${name}")
  add_custom_command(OUTPUT "${output}" DEPENDS fill_template ${template} VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${PROJECT_BINARY_DIR}/share/${folder}"
    COMMAND fill_template "${CMAKE_CURRENT_SOURCE_DIR}/${template}" "${output}")
  install(FILES "${output}" DESTINATION "${ARGN}")
  set(filled ${filled} "${output}" PARENT_SCOPE)
endfunction()

install_filled(stackpoll.1.in man/man1 stackpoll.1 "${CMAKE_INSTALL_MANDIR}/man1")
install_filled(stackpoll.bash.in bash-completion/completions stackpoll
  "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install_filled(stackpoll.zsh.in zsh/site-functions _stackpoll
  "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
install(FILES ../CHANGELOG.md ../LICENSE ../README.md DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY ../docs DESTINATION "${CMAKE_INSTALL_DOCDIR}")

# For make-tarball. It must need nothing but an old libc.
add_executable(portable_launcher portable_launcher.cc)
target_link_libraries(portable_launcher PRIVATE stackpoll_whole_tree)
target_compile_options(portable_launcher PRIVATE -fno-exceptions)
target_link_options(portable_launcher PRIVATE LINKER:--as-needed,--wrap=__libc_start_main)

# `cmake --install` works after a build of just the command.
add_custom_target(filled_templates DEPENDS ${filled})
add_dependencies(stackpoll filled_templates portable_launcher)

include(deb.cmake)
