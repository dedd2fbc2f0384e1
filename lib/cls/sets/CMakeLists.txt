weir_library(address_sets PUBLIC weir_packet)
