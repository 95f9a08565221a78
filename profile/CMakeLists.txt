add_layer(USES base LINKS SQLite::SQLite3)
