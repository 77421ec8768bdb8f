"""The stored file format: its schema, its container and its migration."""
