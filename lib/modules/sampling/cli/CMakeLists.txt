weir_library(sampling_cli PUBLIC weir_cli weir_config)
