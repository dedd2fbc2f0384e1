weir_test(tunnel unit weir_module_rig)
