add_layer(USES profile runtimes LINKS Boost::headers)
