"""Where `predict` puts its results. Each kind of output is a sink in a file of its own."""
