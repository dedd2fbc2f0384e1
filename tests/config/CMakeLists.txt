weir_test(config unit weir_config weir_modules weir_classbench ZLIB::ZLIB)
