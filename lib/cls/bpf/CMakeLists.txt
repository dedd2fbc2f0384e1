pkg_check_modules(ELF REQUIRED IMPORTED_TARGET libelf)
find_library(ZYDIS Zydis REQUIRED)
weir_library(bpf PUBLIC weir_engine PRIVATE PkgConfig::DPDK PkgConfig::PCAP PkgConfig::ELF ${ZYDIS})
