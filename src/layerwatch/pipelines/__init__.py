"""One modular Kedro pipeline a stage. Nodes only call the library."""
