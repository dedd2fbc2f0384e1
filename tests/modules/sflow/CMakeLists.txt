weir_test(sflow unit weir_module_rig)
