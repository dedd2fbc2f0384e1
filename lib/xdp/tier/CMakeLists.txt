weir_library(tier PUBLIC weir_modules)
