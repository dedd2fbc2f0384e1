weir_library(route_kernel PUBLIC weir_route_table weir_netdev PRIVATE Threads::Threads)
