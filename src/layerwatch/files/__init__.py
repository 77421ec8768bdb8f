"""Users' files in; versioned, atomic files out."""
