weir_test(drops unit weir_module_rig)
