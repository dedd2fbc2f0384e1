weir_library(balancer PUBLIC weir_tunnel weir_control)
add_subdirectory(watch)
add_subdirectory(cli)
