"""Feed users' data to a network, and read its layers: one row of sensors an example."""
