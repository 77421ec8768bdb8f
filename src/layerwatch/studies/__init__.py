"""Shift suites, power grids and their baselines. Nothing in production imports them."""
