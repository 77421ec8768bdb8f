"""The translation track."""
