weir_test(packet unit weir_replay weir_modules)
weir_test_lower_simd(packet Columns.*)
