weir_test(police unit weir_module_rig)
