add_layer(USES elf)
