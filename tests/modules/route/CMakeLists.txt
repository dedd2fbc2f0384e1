weir_test(route unit weir_module_rig weir_route_kernel)
