weir_library(balancer_watch PUBLIC weir_balancer PRIVATE weir_netdev PkgConfig::CURL Threads::Threads)
