weir_test(product plain simdjson::simdjson)
add_dependencies(product_test weir weirctl man_pages)
