weir_test(flowspec_live live weir_flowspec_rig)
add_dependencies(flowspec_live_test weir weirctl)
