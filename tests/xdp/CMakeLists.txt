weir_test(xdp live weir_tier weir_flows weir_xdp weir_pmd_afxdp weir_config weir_replay PkgConfig::BPF)
