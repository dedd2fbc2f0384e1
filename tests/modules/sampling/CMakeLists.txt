weir_test(sampling unit weir_module_rig)
