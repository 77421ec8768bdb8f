"""Adapt a network to a shift without labels: as a repair, and as a judge of its answers."""
