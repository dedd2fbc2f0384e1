weir_library(rewrite PUBLIC weir_pipeline)
