weir_test(conntrack unit weir_control)
target_sources(conntrack_test PRIVATE ../defence/rig.cpp)
