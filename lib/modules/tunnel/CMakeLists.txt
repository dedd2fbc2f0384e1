weir_library(tunnel PUBLIC weir_pipeline)
