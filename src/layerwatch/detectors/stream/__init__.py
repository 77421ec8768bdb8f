"""Watch a stream of inputs with a sequential test."""
