weir_library(sampling PUBLIC weir_pipeline)
