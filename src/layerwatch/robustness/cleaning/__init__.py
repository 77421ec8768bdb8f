"""Find and repair faults in training data. The source is never altered."""
