weir_library(cls PUBLIC weir_flower weir_u32 weir_bpf weir_plugin)
