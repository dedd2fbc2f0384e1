weir_library(lists PUBLIC weir_sets PRIVATE weir_config)
