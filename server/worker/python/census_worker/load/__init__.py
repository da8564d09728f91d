"""Executes a definition and what it needs, and none of the script around it."""
