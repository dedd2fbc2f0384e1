weir_test(netdev unit weir_doctor)
