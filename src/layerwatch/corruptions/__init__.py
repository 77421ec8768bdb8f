"""Turn reference data into anomalous data to train on."""
