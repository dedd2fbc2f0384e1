weir_test(mtu unit weir_module_rig)
