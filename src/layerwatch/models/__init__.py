"""The image networks and their training, translation models, and users' models by name."""
