weir_library(u32 PUBLIC weir_engine)
