weir_library(sampling PUBLIC weir_control)
add_subdirectory(cli)
