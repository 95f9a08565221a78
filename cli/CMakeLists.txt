add_library(stackpoll_cli STATIC
  annotate_command.cc checks_gpu.cc checks_host.cc console.cc diff_command.cc doctor_command.cc
  gpu_plan.cc gpu_setup.cc gpu_visit.cc launcher.cc live_screen.cc monitor.cc output_name.cc
  profile_inputs.cc profile_stream.cc progress_bar.cc rank.cc record_command.cc recorder.cc
  recording.cc report_command.cc signals.cc source_saver.cc stack_namer.cc target_files.cc
  views.cc describe_parser.cc examples.cc options.cc reading_options.cc values.cc)
target_link_libraries(stackpoll_cli
  PUBLIC stackpoll_gpu stackpoll_report
  PRIVATE CLI11::CLI11 fmt::fmt)

add_executable(stackpoll main.cc)
target_link_libraries(stackpoll PRIVATE stackpoll_cli)
set_target_properties(stackpoll PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR}")
if(STACKPOLL_HAS_CUDA)
  add_dependencies(stackpoll stackpoll_agent)
endif()
install(TARGETS stackpoll)
