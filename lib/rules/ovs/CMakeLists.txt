weir_library(ovs PUBLIC weir_rules)
