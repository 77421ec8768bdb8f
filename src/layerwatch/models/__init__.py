"""The image networks, their training, and users' models by name."""
