find_package(OpenSSL REQUIRED)
weir_test(health unit weir_balancer_watch weir_modules OpenSSL::SSL)
