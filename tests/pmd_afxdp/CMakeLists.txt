weir_test(pmd_afxdp unit weir_pmd_afxdp)
