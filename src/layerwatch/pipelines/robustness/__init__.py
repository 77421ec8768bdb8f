"""The stages of the pipeline `robustness`."""
