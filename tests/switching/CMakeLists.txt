weir_test(switching unit weir_control)
target_sources(switching_test PRIVATE ../defence/rig.cpp)
