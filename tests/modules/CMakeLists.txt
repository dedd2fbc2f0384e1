weir_test(modules unit weir_module_rig)
weir_test_lower_simd(modules FlowCache.*)
