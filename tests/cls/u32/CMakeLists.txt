weir_test(u32 unit weir_config weir_modules)
weir_test_lower_simd(u32 *)
