weir_test(defence unit weir_control)
