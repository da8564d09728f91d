"""Says whether two PyTorch implementations are the same computation. See docs/how-to/python.md."""

from .comparing import Diff, assert_same, diff
from .errors import CensusError

__all__ = ["CensusError", "Diff", "assert_same", "diff"]
