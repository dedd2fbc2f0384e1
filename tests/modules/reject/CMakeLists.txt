weir_test(reject unit weir_module_rig)
