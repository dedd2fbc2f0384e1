weir_test(rewrite unit weir_module_rig)
