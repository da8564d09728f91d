"""Gives the arguments of `get_inputs()` the shapes that other implementations have."""

from dataclasses import replace

from census_worker.arguments import FITTED, Arguments, arrays_in
from census_worker.captured.numbers import Number, changed
from census_worker.fit.layouts import STANDARD_SHAPES

# A larger number is a size, and no option.
_LARGEST_OPTION = 16
_OTHER_SIZE = 12


def at_standard_sizes(examples: Arguments) -> Arguments:
    """Ranks, dtypes and scalars stay. A size that equals an axis of the first array follows that."""
    main = next((array.shape for array in arrays_in(examples.call)), ())
    standard = STANDARD_SHAPES.get(len(main), main)
    sizes = dict(zip(main, standard, strict=True))

    def shrunk(number: Number) -> int:
        if number.shape and number.shape == main:
            return standard[number.axis]
        is_size = number.value > _LARGEST_OPTION
        if number.value in sizes and (is_size or number.shape):
            return sizes[number.value]
        return _OTHER_SIZE if is_size else number.value

    result = changed(examples, shrunk, lambda length: length)
    parts = (result.init, result.call)
    init, call = ({n: replace(a, origin=FITTED) for n, a in part.items()} for part in parts)
    return Arguments(init, call)
