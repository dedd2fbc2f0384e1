weir_test(route_table unit weir_route_kernel)
