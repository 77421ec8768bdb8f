"""Estimate a classifier's accuracy without labels."""
