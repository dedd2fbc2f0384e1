weir_test(classbench unit weir_classbench weir_modules ZLIB::ZLIB)
