weir_library(flows PUBLIC weir_modules weir_xdp weir_tier)
