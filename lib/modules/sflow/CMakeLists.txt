weir_library(sflow PUBLIC weir_sampling PRIVATE weir_netdev)
