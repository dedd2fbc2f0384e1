weir_test(cls unit weir_cls weir_classbench)
# The engine is checked on the benchmark's own rule sets and traces.
target_sources(cls_test PRIVATE ${PROJECT_SOURCE_DIR}/bench/workload.cpp)
set_source_files_properties(${PROJECT_SOURCE_DIR}/bench/workload.cpp PROPERTIES COMPILE_OPTIONS -O2
                                                                                SKIP_UNITY_BUILD_INCLUSION ON)
