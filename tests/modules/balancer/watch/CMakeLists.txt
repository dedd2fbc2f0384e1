find_package(OpenSSL REQUIRED)
weir_test(health unit weir_balancer_watch weir_config OpenSSL::SSL)
