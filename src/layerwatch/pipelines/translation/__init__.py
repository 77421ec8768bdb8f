"""The stages that the translation track has of its own. It shares the others."""
