"""Plain tables and arrays in; figures and HTML out."""
