"""The Kedro pipelines. Nodes are plain functions, and each `pipeline.py` only wires them."""
