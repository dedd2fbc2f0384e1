weir_library(ovs PUBLIC weir_config)
