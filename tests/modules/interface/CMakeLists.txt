weir_test(interface unit weir_control)
target_sources(interface_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/control/daemon.cpp
                                     ${PROJECT_SOURCE_DIR}/tests/control/failing_new.cpp)
