weir_test(lists unit weir_config ZLIB::ZLIB)
