weir_test(manual live)
add_dependencies(manual_test weir weirctl weir-bench weir_client man_pages)
