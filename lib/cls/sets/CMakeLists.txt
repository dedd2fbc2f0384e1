weir_library(sets PUBLIC weir_packet)
