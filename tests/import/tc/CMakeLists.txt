weir_test(tc unit weir_tc)
add_dependencies(tc_test weir)
