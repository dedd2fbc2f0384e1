weir_test(pipeline unit weir_pipeline weir_modules)
# It replaces operator new, which clang's ThreadSanitizer does not allow.
if(WEIR_SANITIZE STREQUAL thread)
  set_source_files_properties(allocation_test.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
weir_test_lower_simd(pipeline Concurrency.*)
