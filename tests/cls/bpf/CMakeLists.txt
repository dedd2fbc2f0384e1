weir_test(bpf unit weir_replay weir_modules PkgConfig::PCAP)
add_dependencies(bpf_test weir weirctl)
target_compile_definitions(bpf_test PRIVATE WEIR_CMAKE="${CMAKE_COMMAND}" WEIR_CXX="${CMAKE_CXX_COMPILER}")
weir_test_lower_simd(bpf BpfAgreement.*)
