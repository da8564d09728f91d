"""The part of the worker that only Python can do: parsing, importing and calling source."""
