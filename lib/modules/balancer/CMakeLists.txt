weir_library(balancer PUBLIC weir_tunnel)
add_subdirectory(watch)
