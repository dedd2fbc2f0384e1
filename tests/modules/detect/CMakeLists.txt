weir_test(detect unit weir_module_rig)
