"""Search for inputs that fool a classifier. What they find bounds robustness from above."""
