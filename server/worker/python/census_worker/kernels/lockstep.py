"""Runs many of a kernel's programs at once, as a GPU does, for the cost of one.

Every value has a first axis with an item for each program, or just one where all agree. Where they
would take different branches, what they wrote is taken back, and each like-minded group starts again.
"""

from collections.abc import Callable

import numpy as np

from census_worker.kernels.memory import Memory

# In one value, over all the programs that run at once.
_MOST_ELEMENTS = 1 << 19


class Divergence(BaseException):
    """No Exception, since it is no error of the kernel's."""

    def __init__(self, choices: np.ndarray) -> None:
        self.choices = choices


def agreed(choices: np.ndarray) -> int:
    """Returns what all programs choose. Raises Divergence otherwise."""
    if (choices != choices[0]).any():
        raise Divergence(choices)
    return int(choices[0])


def run_programs(count: int, block: int, memory: Memory, run: Callable[[np.ndarray], None]) -> None:
    """`run` gets the numbers of some of them. `block` is a guess at the elements of a block."""
    most = max(1, _MOST_ELEMENTS // block)
    waiting = [np.arange(start, min(start + most, count)) for start in range(0, count, most)][::-1]
    while waiting:
        programs = waiting.pop()
        memory.begin(len(programs))
        try:
            run(programs)
            # Lockstep would be a barrier between programs, which a GPU doesn't have.
            if memory.races.found():
                raise Divergence(programs)
        except Divergence as divergence:
            memory.undo()
            groups = (programs[divergence.choices == c] for c in np.unique(divergence.choices))
            waiting += sorted(groups, key=lambda group: -group[0])
