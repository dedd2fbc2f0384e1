weir_library(state PUBLIC weir_client weir_pipeline)
