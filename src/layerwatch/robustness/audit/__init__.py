"""Score the risk of a system from a checklist."""
