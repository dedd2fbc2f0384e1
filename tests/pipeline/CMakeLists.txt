weir_test(pipeline unit weir_pipeline)
