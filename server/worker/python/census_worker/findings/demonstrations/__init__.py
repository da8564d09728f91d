"""Each function raises Finding while the code has its fault.

Scripts quote this code, so it needs nothing but PyTorch and Python 3.9, and its top-level names are
unique across the package.
"""
