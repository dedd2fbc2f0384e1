weir_test(ovs unit weir_ovs weir_tc)
