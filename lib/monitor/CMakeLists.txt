weir_library(monitor PUBLIC weir_client weir_rules)
