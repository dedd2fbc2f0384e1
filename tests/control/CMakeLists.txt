weir_test(control unit weir_control weir_modules weir_exporter)
add_dependencies(control_test weirctl)
target_compile_definitions(control_test PRIVATE WEIR_CMAKE="${CMAKE_COMMAND}" WEIR_CXX="${CMAKE_CXX_COMPILER}"
                                                WEIR_SANITIZE="${WEIR_SANITIZE}")
