"""One module for each kind of input, with its summaries, corruptions, weights and preview."""
