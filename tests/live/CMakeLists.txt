weir_test(live live weir_live_rig weir_classbench weir_ovs weir_replay weir_tc simdjson::simdjson)
add_dependencies(live_test weir weirctl man_pages)
