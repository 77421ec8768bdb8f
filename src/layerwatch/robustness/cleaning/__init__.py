"""Repair what training data itself shows to be wrong, and report what is only suspect."""
