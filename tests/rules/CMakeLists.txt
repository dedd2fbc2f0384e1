weir_test(rules unit weir_rules ZLIB::ZLIB)
