weir_library(police PUBLIC weir_pipeline)
