weir_library(ovs PUBLIC weir_config weir_modules)
