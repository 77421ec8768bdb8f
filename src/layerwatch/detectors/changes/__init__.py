"""Say what changed in a window, in the terms of its own data."""
