"""Searches for arguments that an implementation runs with."""
