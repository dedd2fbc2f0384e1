weir_library(tc PUBLIC weir_config weir_modules)
