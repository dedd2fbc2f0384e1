weir_library(flowspec PUBLIC weir_control)
add_subdirectory(cli)
add_subdirectory(receiver)
