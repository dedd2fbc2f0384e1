weir_library(detect PUBLIC weir_control weir_sampling)
add_subdirectory(cli)
