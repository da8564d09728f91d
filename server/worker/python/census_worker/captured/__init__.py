"""Shrinks the arguments of a real run, which census.toml declares with `shrink = true`."""
