weir_library(conntrack_cli PUBLIC weir_cli weir_config)
