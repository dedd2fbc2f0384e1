weir_test(base unit simdjson::simdjson)
