weir_library(engine PUBLIC weir_packet)
# The planner spends its time in loops that -O2 does not vectorise.
set_source_files_properties(cost_model.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
