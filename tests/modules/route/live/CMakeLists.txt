weir_test(gateway live weir_live_rig)
add_dependencies(gateway_test weir weirctl)
