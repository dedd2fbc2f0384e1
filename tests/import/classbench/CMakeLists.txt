weir_test(classbench unit weir_classbench ZLIB::ZLIB)
