weir_test(config unit weir_config weir_classbench ZLIB::ZLIB)
