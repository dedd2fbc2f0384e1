find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS program_options)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)

# Imported targets put their headers on the system path, which keeps DPDK's warnings out.
pkg_check_modules(DPDK REQUIRED IMPORTED_TARGET libdpdk)
set_property(TARGET PkgConfig::DPDK APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS ALLOW_EXPERIMENTAL_API)
pkg_check_modules(XDP REQUIRED IMPORTED_TARGET libxdp)
pkg_check_modules(BPF REQUIRED IMPORTED_TARGET libbpf)
pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
