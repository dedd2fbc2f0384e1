weir_library(doctor PUBLIC weir_pmd_afxdp)
