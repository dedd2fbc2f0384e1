if(WEIR_SANITIZE STREQUAL thread)
  # Only the tests with several threads, which spares it building the other modules.
  weir_test(pipeline unit weir_pipeline weir_conntrack)
  set_property(TARGET pipeline_test PROPERTY SOURCES concurrency_test.cpp connections_test.cpp)
else()
  weir_test(pipeline unit weir_pipeline weir_modules)
endif()
weir_test_lower_simd(pipeline Concurrency.*)
