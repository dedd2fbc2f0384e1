weir_library(route_table PUBLIC weir_pipeline)
