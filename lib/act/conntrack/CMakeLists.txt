weir_library(conntrack PUBLIC weir_packet)
