weir_test(control unit weir_control)
add_dependencies(control_test weirctl)
target_compile_definitions(control_test PRIVATE WEIR_CMAKE="${CMAKE_COMMAND}" WEIR_CXX="${CMAKE_CXX_COMPILER}"
                                                WEIR_SANITIZE="${WEIR_SANITIZE}")
