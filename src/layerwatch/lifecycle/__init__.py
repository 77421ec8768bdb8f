"""Check arriving data, retrain, and promote versions. Nothing here needs Kedro or Prefect."""
