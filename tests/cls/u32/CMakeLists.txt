weir_test(u32 unit weir_config weir_modules)
