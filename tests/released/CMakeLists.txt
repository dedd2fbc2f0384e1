weir_test(released unit weir_modules weir_control)
target_sources(released_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/control/daemon.cpp
                                     ${PROJECT_SOURCE_DIR}/tests/control/failing_new.cpp)
