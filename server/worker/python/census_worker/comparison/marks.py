"""The probes whose floats hold a *mark*: a value that the code tests for, such as -1 or NaN.

No random float equals one, so the test would run and never pass.
"""

import itertools
import re
from collections.abc import Iterator

from census_worker.arguments import Tuple, Value, arrays_in, packed
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import fitted, passing

_MAX_MARKS, _MAX_ARRAYS = 5, 6
# These hide a position with -inf, and code may test for that in a way that takes the others too.
_SCORES, _NEVER_IN_SCORES = re.compile("mask|score|logit|bias"), ("inf", "nan")


def plan_marks(draft: Draft) -> None:
    unmet = [mark for mark, is_met in draft.plain.watch.marks.items() if not is_met]
    for mark in unmet[:_MAX_MARKS]:
        arguments = [
            (name, item)
            for name, item in draft.base.call.items()
            if not (mark in _NEVER_IN_SCORES and _SCORES.search(name))
        ]
        ways = ((name, way) for name, item in arguments for way in _marked(item.value, mark))
        for name, marked in itertools.islice(ways, _MAX_ARRAYS):
            probe = passing(name, fitted(marked), f"{name} with {mark}")
            if draft.trial(probe).watch.marks.get(mark) and draft.works(probe):
                draft.keep(probe)


def _marked(value: Value, mark: str) -> Iterator[Value]:
    """With the mark as every third value of one of its arrays, for each that holds floats."""
    arrays = list(arrays_in(value))
    if isinstance(value, Tuple) and not value.packing:
        for index, item in enumerate(value.items):
            before, after = value.items[:index], value.items[index + 1 :]
            yield from (Tuple((*before, way, *after)) for way in _marked(item, mark))
        return
    rule = value.packed_rule if isinstance(value, Tuple) else "arrays[0]"
    for index in (index for index, array in enumerate(arrays) if "float" in array.dtype):
        array = f"arrays[{index}]"
        places = f"torch.arange({array}.numel()).view({array}.shape) % 3 == 1"
        # After the methods that move it into its range.
        moved = rf"{re.escape(array)}(\.\w+\([^()]*\))*"
        yield packed(re.sub(moved, rf"\g<0>.masked_fill({places}, float({mark!r}))", rule), arrays)
