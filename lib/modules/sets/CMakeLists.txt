add_subdirectory(lists)
add_subdirectory(cli)
weir_library(sets PUBLIC weir_lists weir_control)
