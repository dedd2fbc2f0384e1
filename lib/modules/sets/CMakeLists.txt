add_subdirectory(lists)
add_subdirectory(cli)
weir_library(sets_module PUBLIC weir_lists weir_control)
