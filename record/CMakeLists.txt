add_layer(USES gpu)
