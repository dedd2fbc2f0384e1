weir_test(xdp live weir_pmd_afxdp weir_tier weir_flows weir_rules weir_replay PkgConfig::BPF)
