"""*Further packages*: those of --python-path, and of the user's own environment."""
