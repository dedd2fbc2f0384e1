weir_library(base PUBLIC fmt::fmt Threads::Threads)
# RapidJSON is only headers, and only json.cpp reads them, so users of the installed library do not need it.
target_include_directories(weir_base SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
if(WEIR_SANITIZE MATCHES undefined)
  # RapidJSON's stack adds to a null pointer to find that it is empty.
  set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=pointer-overflow
                                                  SKIP_UNITY_BUILD_INCLUSION ON)
endif()
