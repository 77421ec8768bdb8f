"""Batched KS tests, permutation tests and intervals."""
