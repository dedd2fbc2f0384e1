weir_library(flowspec_rig PUBLIC weir_module_rig weir_live_rig)
target_compile_options(weir_flowspec_rig PRIVATE -O0)
