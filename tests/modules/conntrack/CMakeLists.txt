weir_test(conntrack unit weir_module_rig)
