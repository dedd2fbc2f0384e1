weir_library(sets_cli PUBLIC weir_cli weir_config)
