"""Finds implementations, and what each needs, without running any submitted code."""
