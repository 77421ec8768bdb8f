"""Detect that a PyTorch network's inputs have shifted, from its inner activations."""

import lazy_loader

# Importing torch takes seconds, which `layerwatch --help` should not pay. The stub lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
