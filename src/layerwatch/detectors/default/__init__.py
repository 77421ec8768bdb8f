"""The default method: scores for each example, and one permutation test over them."""
