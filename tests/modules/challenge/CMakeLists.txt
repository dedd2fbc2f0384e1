weir_test(challenge unit weir_module_rig)
