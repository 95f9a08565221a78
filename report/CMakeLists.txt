add_library(stackpoll_report STATIC
  caveats.cc function_view.cc gpu_shares.cc group_shares.cc instants.cc intervals.cc json_format.cc
  kernel_lines.cc lateness.cc line_view.cc names.cc own_code.cc page.cc report.cc terminal_text.cc
  thread_groups.cc whole_run.cc)
target_link_libraries(stackpoll_report
  PUBLIC stackpoll_profile
  PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json)
