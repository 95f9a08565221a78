set(page "${CMAKE_CURRENT_SOURCE_DIR}/html/page")
set(scripts
  intervals.js tally.js frames.js counting.js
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

add_library(stackpoll_report STATIC
  analysis.cc call_tree.cc caveats.cc gpu_shares.cc group_shares.cc instants.cc intervals.cc
  kernel_lines.cc lateness.cc launch_shares.cc own_code.cc precision.cc selection.cc starvation.cc
  lead.cc merge.cc patterns.cc process_kinds.cc rank_census.cc spread.cc strata.cc
  thread_groups.cc verdict.cc whole_run.cc window.cc diff/diff.cc diff/line_matching.cc
  annotate_view.cc container_view.cc function_view.cc gpu_view.cc line_view.cc names.cc page.cc
  place_table.cc short_names.cc stacks_view.cc stalls.cc terminal_text.cc thread_view.cc
  tree_view.cc verdict_text.cc diff/diff_view.cc
  export/callgrind.cc export/counted_stacks.cc export/csv.cc export/folded.cc export/pprof.cc
  export/speedscope.cc diff/diff_json.cc html/html_format.cc json_format.cc "${embedded}")
target_link_libraries(stackpoll_report
  PUBLIC stackpoll_profile
  PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json PkgConfig::compression)
target_include_directories(stackpoll_report SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
