weir_library(packet PUBLIC weir_base)
