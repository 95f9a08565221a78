add_layer(USES process unwind runtimes)
