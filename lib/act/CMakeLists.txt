weir_library(act PUBLIC weir_packet)
