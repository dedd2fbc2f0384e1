# These run only in the guests of run.sh, so ctest does not know them.
weir_test_program(guest weir_live_rig weir_tc PkgConfig::BPF)
add_dependencies(guest_test weir weirctl)

# The BPF programs as Debian 12's clang builds them, and as Debian 13's does.
foreach(version 14 19)
  find_program(WEIR_CLANG_${version} clang-${version})
  if(WEIR_CLANG_${version})
    foreach(source program tracker)
      set(object ${CMAKE_CURRENT_BINARY_DIR}/clang-${version}.${source}.o)
      weir_xdp_object(${WEIR_CLANG_${version}} ${object} ${source}.c)
      target_sources(guest_test PRIVATE ${object})
      set_source_files_properties(${object} PROPERTIES HEADER_FILE_ONLY ON)
    endforeach()
  endif()
endforeach()
