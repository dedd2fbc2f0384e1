weir_library(flows PUBLIC weir_pipeline weir_pmd_afxdp PRIVATE weir_tier)
