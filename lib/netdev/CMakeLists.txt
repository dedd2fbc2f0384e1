weir_library(netdev PUBLIC weir_packet PkgConfig::MNL)
add_subdirectory(doctor)
