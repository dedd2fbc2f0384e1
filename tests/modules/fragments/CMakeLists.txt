weir_test(fragments unit weir_module_rig)
