weir_test(balancer unit weir_module_rig)
target_sources(balancer_test PRIVATE ../../control/daemon.cpp ../../control/failing_new.cpp)
add_dependencies(balancer_test weirctl)
