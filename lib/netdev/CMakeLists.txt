weir_library(netdev PUBLIC weir_packet PkgConfig::MNL PRIVATE PkgConfig::BPF)
add_subdirectory(doctor)
