weir_library(classbench PUBLIC weir_config)
