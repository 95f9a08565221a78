# `cpack --config BUILD/CPackConfig.cmake` makes BUILD/packages/stackpoll_VERSION_amd64.deb.
set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_PACKAGE_CONTACT "The stackpoll project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sampling profiler for mixed CPU and GPU programs")
set(CPACK_PACKAGE_DESCRIPTION [[
stackpoll samples a running program at random instants, and reports which
source lines take the wall time, on the host and inside CUDA kernels. Every
share comes with a confidence interval.

GPU data needs the NVIDIA driver, and CUPTI from a CUDA toolkit or from the
profiled program's own libraries.]])
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdebuginfod1")
include(CPack)
