weir_library(flows PUBLIC weir_modules weir_xdp PRIVATE weir_tier)
