weir_library(balancer_watch PUBLIC weir_balancer weir_route_kernel PRIVATE PkgConfig::CURL Threads::Threads)
