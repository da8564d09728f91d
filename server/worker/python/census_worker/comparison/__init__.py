"""Plans the probes of a comparison from the code. docs/reference/comparison.md gives the method."""

from census_worker.comparison import lines
from census_worker.comparison.by_shape import plan_archive
from census_worker.comparison.realisation import realise

__all__ = ["lines", "plan_archive", "realise"]
