set(page "${CMAKE_CURRENT_SOURCE_DIR}/html/page")
set(scripts
  sums.js frames.js sections.js
  elements.js table.js source.js flame.js timeline.js main.js)
list(JOIN scripts "," script_list)
list(TRANSFORM scripts PREPEND "${page}/")
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/html_template.cpp")
add_custom_command(OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DPAGE=${page}" "-DSCRIPTS=${script_list}" "-DOUTPUT=${embedded}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/html/embed.cmake"
  DEPENDS html/embed.cmake "${page}/page.html" "${page}/page.css" ${scripts}
  VERBATIM)
set_source_files_properties("${embedded}" PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -Wno-overlength-strings)

add_layer(USES analysis LINKS nlohmann_json::nlohmann_json PkgConfig::compression)
target_sources(stackpoll_report PRIVATE "${embedded}")
target_include_directories(stackpoll_report SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
