# Run by CPack on the staged files, to put them where Debian looks for them.
set(share "${CPACK_TEMPORARY_INSTALL_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share")
file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
file(COPY_FILE "${share}/doc/stackpoll/LICENSE" "${share}/doc/stackpoll/copyright")
execute_process(COMMAND gzip -9n "${share}/man/man1/stackpoll.1" COMMAND_ERROR_IS_FATAL ANY)
