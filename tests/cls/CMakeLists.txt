weir_test(cls unit weir_cls weir_classbench)
# The engine is checked on the benchmark's own rule sets and traces.
set(workloads ${PROJECT_SOURCE_DIR}/bench/workload.cpp ${PROJECT_SOURCE_DIR}/bench/lookup/shapes.cpp)
target_sources(cls_test PRIVATE ${workloads})
set_source_files_properties(${workloads} PROPERTIES COMPILE_OPTIONS -O2 SKIP_UNITY_BUILD_INCLUSION ON)
