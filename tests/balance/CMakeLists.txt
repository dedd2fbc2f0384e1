weir_test(balance unit weir_control)
target_sources(balance_test PRIVATE ../defence/rig.cpp ../control/daemon.cpp ../control/failing_new.cpp)
add_dependencies(balance_test weirctl)
