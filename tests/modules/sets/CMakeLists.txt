weir_test(lists unit weir_lists ZLIB::ZLIB)
