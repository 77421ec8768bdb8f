"""Prove that no nearby input fools a classifier. Certificates bound robustness from below."""
