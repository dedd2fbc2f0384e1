weir_test(config unit weir_config ZLIB::ZLIB)
