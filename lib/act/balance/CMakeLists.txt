weir_library(balance PUBLIC weir_act)
add_subdirectory(watch)
