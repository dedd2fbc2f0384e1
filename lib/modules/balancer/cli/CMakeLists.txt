weir_library(balancer_cli PUBLIC weir_cli weir_config)
