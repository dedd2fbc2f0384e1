# These run only in the guests of run.sh, so ctest does not know them.
weir_test_program(guest weir_live_rig weir_tc PkgConfig::BPF)
add_dependencies(guest_test weir weirctl)

# The XDP program as Debian 12's clang builds it, and as Debian 13's does.
foreach(version 14 19)
  find_program(WEIR_CLANG_${version} clang-${version})
  if(WEIR_CLANG_${version})
    weir_xdp_object(${WEIR_CLANG_${version}} clang-${version}.o)
    target_sources(guest_test PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/clang-${version}.o)
    set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/clang-${version}.o PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endforeach()
