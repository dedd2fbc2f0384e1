weir_library(tc PUBLIC weir_config)
