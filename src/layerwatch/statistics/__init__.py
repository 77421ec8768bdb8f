"""Batched KS tests, permutation tests, sequential tests and a small classifier."""
