"""Prefect flows. They only call the pipelines and the lifecycle."""
