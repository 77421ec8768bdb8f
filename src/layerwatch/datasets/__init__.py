"""Kedro data sets."""
