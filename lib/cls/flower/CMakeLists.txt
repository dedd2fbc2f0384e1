weir_library(flower PUBLIC weir_engine weir_address_sets)
