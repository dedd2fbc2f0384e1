weir_test(modules unit weir_module_rig)
