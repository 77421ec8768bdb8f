"""The stages that the image track has of its own. It shares the others."""
