weir_test(packet unit weir_replay weir_modules)
