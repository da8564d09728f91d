"""What an operation that failed wants of its operands."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from census_worker.fit.layouts import grid_rows
from census_worker.fit.provenance import Clash, Operand
from census_worker.fit.ranges import PROBABILITIES
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.sketch import AS_NUMPY, name_of


class Size(NamedTuple):
    operand: Operand
    axis: int
    wanted: int
    # Whether it is another input's size, rather than one that the code has chosen.
    is_shared: bool = False
    # Whether a check of the code's own names this very axis, which may then be the batch.
    is_checked: bool = False


class Rank(NamedTuple):
    operand: Operand
    wanted: int


class Shape(NamedTuple):
    """The one that the code views it as."""

    operand: Operand
    wanted: tuple[int, ...]


class Kind(NamedTuple):
    operand: Operand
    # A dtype, a method that gives values of the right sort, or the "lengths" of sequences.
    wanted: str


class Room(NamedTuple):
    """A longer sequence, or a larger image."""

    operand: Operand
    # Two maps of one image have sides that differ.
    is_uneven: bool = False
    # How many times as large, if the error says.
    factor: int = 0


class Count(NamedTuple):
    """Of the items in a list that holds it, or that it should be."""

    operand: Operand
    wanted: int


class Sides(NamedTuple):
    """Other sides for a feature map that the code flattens to a fixed number of features."""

    operand: Operand
    got: tuple[int, ...]
    wanted: tuple[int, ...]


type Demand = Size | Rank | Shape | Kind | Room | Count | Sides

_RANK_OF_PRODUCT = {"mm": 2, "spmm": 2, "_sparse_mm": 2, "bmm": 3, "matmul": 0, "__matmul__": 0}
_CRAMPED = re.compile(
    r"Kernel size can't|too small|Padding size should be less|more than 1 spatial|k (out of range|"
    r"not in range)|sizes should be greater than 0|maximum size for tensor|non-zero|exceeds dim|"
    r"smaller than kernel|Invalid computed output size"
)
# By what an error says: what it wants, and whether of the operands that are floats.
_KINDS = [
    (
        r"as indices|'indices'|int64|[Ii]nt(eger)?\b.*index|Long|an integer|range in self",
        "int64",
        True,
    ),
    (r"[Bb]ool|bitwise|operator\.invert", "bool", True),
    (r"Long|long int|floating point|Bool", "float32", False),
    (r"between 0 and 1|\[0, ?1\]|[Pp]robabilit|[Cc]onstraint", PROBABILITIES, True),
    (r"[Ss]parse(?!_coo\))", ".to_sparse()", True),
]


_UNEVEN_SPLIT = re.compile(r"at dimension (-?\d)\), but got split_sizes=\[([\d, ]+)\]")
_UNEVEN_MASK = re.compile(r"The shape of the mask .* at index (\d) does not .* at index (\d)")
_OTHER_SHAPE = re.compile(r"Expected \S+ size [\[(]([\d, ]+)[\])], got [\[(]([\d, ]+)[\])]")
_WANTS_NUMPY = re.compile(r"expected np.ndarray|'Tensor' object has no attribute '(copy|astype)'")


def demands_of(clash: Clash) -> Iterator[Demand]:
    """Likeliest first, and only on operands that come from an input."""
    kinds = (
        _of_conditions,
        _of_flattening,
        _of_uneven_maps,
        _of_cells,
        _of_operation,
        _of_message,
        _of_numbers,
    )
    for demand in (demand for of_kind in kinds for demand in of_kind(clash)):
        shape = demand.operand.shape
        match demand:
            case Size(axis=axis, wanted=wanted):
                is_open = -len(shape) <= axis < len(shape) and 0 < shape[axis] != wanted > 0
                demand = demand._replace(axis=axis % len(shape)) if is_open else demand
            case Rank(wanted=wanted):
                is_open = wanted != len(shape)
            case _:
                is_open = True
        if is_open and demand.operand.sources:
            yield demand


def unmet(clash: Clash) -> float:
    """How far its operands are from suiting it. A wrong rank hides what else is wrong."""
    if clash.error is IndexError and not clash.operation:
        return 10  # A list is too short, and the line's next operation hasn't been reached.
    for sides in _of_flattening(clash):
        return sum(abs(a - b) for a, b in zip(sides.got, sides.wanted, strict=True))
    ranks = (d for d in _of_operation(clash) if isinstance(d, Rank))
    if any(len(rank.operand.shape) != rank.wanted for rank in ranks):
        return 9
    sizes = [demand for demand in demands_of(clash) if isinstance(demand, Size)]
    if clash.operation in ("cat", "stack") or "must match" in clash.message:
        return len({size.axis for size in sizes})
    if clash.shapes:
        return len(clash.shapes)
    if clash.operation.startswith("conv") and wants_room(clash):
        return 0.01  # It checks the channels first.
    if sizes and clash.feature_map:
        # Convolutions have made this size, so a change of the input may only bring it nearer.
        got, wanted = sizes[0].operand.shape[sizes[0].axis], sizes[0].wanted
        return abs(got - wanted) / max(got, wanted)
    return 1


def wants_room(clash: Clash) -> bool:
    return bool(_CRAMPED.search(clash.message))


def insists_on_a_size(clash: Clash) -> bool:
    """Whether no other arguments of the constructor would let it take a smaller input."""
    return bool(clash.shapes or wants_room(clash) or any(_of_flattening(clash)))


def _of_conditions(clash: Clash) -> Iterator[Demand]:
    for operand, shape in clash.shapes:
        sizes = [size for size in shape if size is not None]
        if len(shape) == len(operand.shape):
            yield from (Size(operand, i, n, is_checked=True) for i, n in enumerate(shape) if n)
        if sizes and len(sizes) == len(shape):
            yield Shape(operand, tuple(sizes))
        yield Rank(operand, len(shape))
    yield from (Count(operand, count) for operand, count in clash.counts)


def _of_uneven_maps(clash: Clash) -> Iterator[Room]:
    """As where a skip connection meets a map that was halved and doubled again."""
    if "must match" in clash.message and clash.operands[1:]:
        a, b = clash.operands[:2]
        are_maps = len(a.shape) == len(b.shape) > 3 and a.shape[2:] != b.shape[2:]
        if are_maps and len(a.sources) == 1 and a.sources == b.sources:
            yield Room(a, is_uneven=True)


def _of_flattening(clash: Clash) -> Iterator[Sides]:
    """The squarest sides that give as many features as a layer or a view takes."""
    if len(clash.feature_map) < 2 or not clash.operands:
        return
    (channels, *sides), first = clash.feature_map, clash.operands[0]
    if clash.operation == "linear" and first.shape[-1:] == (math.prod(clash.feature_map),):
        features = sum(clash.operands[1].shape[-1:])
    elif clash.operation in ("view", "reshape") and first.shape[1:] == clash.feature_map:
        sizes = _integers(clash.options)
        is_flattened = len(sizes) == 2 or (len(sizes) == 3 and sizes[1] == channels)
        features = math.prod(sizes[1:]) if is_flattened else 0
    else:
        return
    if features > 0 and features % channels == 0:
        cells = features // channels
        if math.prod(wanted := _squarest(cells, len(sides))) == cells:
            yield Sides(first, tuple(sides), wanted)


def _of_cells(clash: Clash) -> Iterator[Sides]:
    """One axis has a feature map's cells, as for a table with a row for each of them."""
    sides = clash.feature_map[1:]
    if len(sides) != 2:
        return
    demands = (*_of_operation(clash), *_of_message(clash))
    for operand, axis, wanted, *_ in (d for d in demands if isinstance(d, Size) and d.wanted > 1):
        side = math.isqrt(wanted)
        if math.prod(sides) in operand.shape[axis:][:1] and side * side == wanted:
            yield Sides(operand, sides, (side, side))


def _squarest(cells: int, axes: int) -> tuple[int, ...]:
    if axes == 2:
        return grid_rows(cells), cells // grid_rows(cells)
    return (round(cells ** (1 / axes)),) * axes


def _of_operation(clash: Clash) -> Iterator[Demand]:
    name, operands = clash.operation, clash.operands
    if not operands:
        return
    first, other = operands[0], operands[min(1, len(operands) - 1)]
    if axes := re.search(r"(?:conv|conv_transpose|pool)([123])d", name):
        yield Rank(first, int(axes[1]) + 2)
    if name.startswith("conv") and len(first.shape) == len(other.shape):
        groups = re.search(r"groups=(\d+)", clash.message)
        per_group = other.shape[1] * int(groups[1] if groups else 1)
        yield Size(first, 1, other.shape[0] if "transpose" in name else per_group)
    elif name in ("linear", "layer_norm") and other.shape:
        yield Size(first, -1, other.shape[-1])
    elif name in ("batch_norm", "group_norm", "instance_norm", "prelu") and other.shape:
        yield Size(first, 1, other.shape[0])
    elif name in _RANK_OF_PRODUCT:
        yield from _of_product(first, other, _RANK_OF_PRODUCT[name])
    elif name in ("cat", "concat", "concatenate", "stack"):
        along = next((option for option in clash.options if type(option) is int), 0)
        for other in operands[1:]:
            yield from _to_agree(first, other, along if name != "stack" else None)
    elif name in ("view", "reshape", "view_as", "reshape_as"):
        yield from _of_view(first, _integers(clash.options) or list(other.shape))
    elif name in ("split", "split_with_sizes") and (found := _UNEVEN_SPLIT.search(clash.message)):
        yield Size(first, int(found[1]), sum(map(int, found[2].split(","))))
    elif name == "einsum":
        yield from _of_einsum(str(clash.options[0]) if clash.options else "...", operands)
    elif name in ("permute", "expand", "repeat"):
        yield Rank(first, len(_integers(clash.options)))
    elif name == "interpolate" and "spatial dimensions" in clash.message:
        yield from (Rank(first, rank) for rank in (4, 5))


def _of_product(left: Operand, right: Operand, rank: int) -> Iterator[Demand]:
    if rank and {len(left.shape), len(right.shape)} != {rank}:
        yield from (Rank(left, rank), Rank(right, rank))
    elif left.shape and len(right.shape) == 1:
        yield Size(left, -1, right.shape[0], bool(right.sources))
    elif left.shape and right.shape:
        yield Size(left, -1, right.shape[-2], bool(right.sources))
        yield Size(right, -2, left.shape[-1], bool(left.sources))
        if min(len(left.shape), len(right.shape)) > 2:
            yield from _to_agree(left, right, None, len(left.shape) - 2)


def with_einsum_terms[T](equation: str, operands: list[T]) -> list[tuple[str, T]]:
    """The operands whose every axis has a letter, each after those letters."""
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    return [(t, operand) for t, operand in zip(terms, operands, strict=False) if "." not in t]


def _of_einsum(equation: str, operands: list[Operand]) -> Iterator[Demand]:
    named = with_einsum_terms(equation, operands)
    yield from (Rank(operand, len(term)) for term, operand in named)
    axes = [(t, operand) for t, operand in named if len(t) == len(operand.shape)]
    for (first, a), (second, b) in itertools.combinations(axes, 2):
        for letter in (letter for letter in first if letter in second):
            i, j = first.index(letter), second.index(letter)
            yield Size(b, j, a.shape[i], bool(a.sources))
            yield Size(a, i, b.shape[j], bool(b.sources))


def _to_agree(a: Operand, b: Operand, but: int | None, leading: int = 8) -> Iterator[Demand]:
    if len(a.shape) != len(b.shape):
        yield from (Rank(b, len(a.shape)), Rank(a, len(b.shape)))
        return
    for axis in range(len(a.shape))[:leading]:
        if but is None or axis != but % len(a.shape):
            yield from _either(a, b, axis)


def _either(a: Operand, b: Operand, axis: int) -> Iterator[Demand]:
    """The smaller one grows first, since the other may have to be as large as it is."""
    small, large = sorted((a, b), key=lambda operand: operand.shape[axis])
    yield Size(small, axis, large.shape[axis], bool(large.sources))
    yield Size(large, axis, small.shape[axis], bool(small.sources))


def _of_view(operand: Operand, sizes: list[int]) -> Iterator[Demand]:
    have, wanted = math.prod(operand.shape), abs(math.prod(sizes))
    if len(sizes) > 3 and sizes[0] == -1 and operand.shape:
        yield Shape(operand, (operand.shape[0], *sizes[1:]))
    keeps_its_items = math.prod(sizes[2:]) == math.prod(operand.shape[1:])
    if sizes[2:] and (sizes[0] == 0 or (sizes[0] == -1 and keeps_its_items)):
        # Its first axis holds the frames of each clip in turn.
        yield from (Size(operand, 0, clips * sizes[1], is_checked=True) for clips in (2, 1))
    for axis in reversed(range(1, len(operand.shape)) if have and wanted else []):
        size = operand.shape[axis]
        if size * wanted % have == 0 and (wanted > have or -1 not in sizes):
            yield Size(operand, axis, size * wanted // have)
        elif -1 in sizes:
            yield Size(operand, axis, max(sizes))
            # Such a view often folds all but the batch into the one size that it names.
            if size * wanted * operand.shape[0] % have == 0:
                yield Size(operand, axis, size * wanted * operand.shape[0] // have)
    if have > wanted and -1 not in sizes:
        yield Shape(operand, tuple(sizes[:-1] if sizes[-1:] == [1] else sizes))
        yield Rank(operand, len(operand.shape) - 1)


def _of_message(clash: Clash) -> Iterator[Demand]:
    message, operands = clash.message, clash.operands
    if wants_room(clash):
        yield from (Room(operand, factor=_shortfall(message)) for operand in operands[:1])
    if _WANTS_NUMPY.search(message):
        yield from (Kind(operand, AS_NUMPY) for operand in operands)
    if re.match(r"\s*assert .*\.(min|max)\(\)", clash.line):
        yield from (Kind(operand, PROBABILITIES) for operand in operands if operand.is_float)
    if re.search(r"'lengths'|Length of all samples|len\(lengths\)", message):
        yield from (Kind(operand, "lengths") for operand in operands[1:2])
    if re.match(r"scatter|gather|index_|one_hot|nll_loss|cross_entropy", clash.operation):
        indices = (operand for operand in operands if not operand.is_float)
        yield from (Rank(operand, 1) for operand in indices)
    if re.search(r"range in self|(Target|index) \d is out of bounds|Class values", message):
        # A table may have fewer rows than the shared integers need.
        rows = operands[1].shape[0] if clash.operation == "embedding" else 2
        yield from (Kind(o, f".remainder({rows})") for o in reversed(operands) if not o.is_float)
    for pattern, wanted, of_floats in _KINDS:
        if re.search(pattern, message):
            suspects = (operand for operand in reversed(operands) if operand.is_float == of_floats)
            yield from (Kind(operand, wanted) for operand in suspects)
    if (
        re.search(r"must match the (existing )?size|broadcast|target size", message)
        and operands[1:]
    ):
        a, b = operands[:2]
        for axis in range(-1, -1 - min(len(a.shape), len(b.shape)), -1):
            if 1 not in (a.shape[axis], b.shape[axis]):
                yield from _either(a, b, axis)
                # A mask may be shared along that axis.
                yield from (Size(o, axis, 1) for o in (a, b) if _is_of_a_mask(o))
        yield from (Rank(b, len(a.shape)), Rank(a, len(b.shape)))
    if re.search(r"[Tt]arget size", message) and operands[1:]:
        yield Shape(operands[1], operands[0].shape)
    if found := _OTHER_SHAPE.search(message):
        wanted_shape, got = (tuple(map(int, re.findall(r"\d+", part))) for part in found.groups())
        yield from (Shape(o, wanted_shape) for o in operands if o.shape == got)
    if (found := _UNEVEN_MASK.match(message)) and operands[1:]:
        for wanted_size in operands[0].shape[int(found[2]) :][:1]:
            yield Size(operands[1], int(found[1]), wanted_size, is_shared=True)
    if found := re.search(r"index (-?\d+) is out of bounds for dimension (\d)", message):
        wanted_size = max(4, abs(int(found[1])) + 1)  # The shared integers go up to 3.
        yield from (Size(operand, int(found[2]), wanted_size) for operand in operands[:1])
    if found := re.search(
        r"unpack \(expected (\d)|[Ee]xpect\w+ (?:\dD or )?(\d)[- ]?[Dd]", message
    ):
        yield from (Rank(operand, int(found[1] or found[2])) for operand in operands)
    elif re.search(r"too many indices|Dimension out of range|tuple index out of", message):
        yield from (Rank(operand, len(operand.shape) + 1) for operand in operands)
    elif re.search(r"a vector|1D|a matrix|[Dd]imensions|subscripts", message) or not message:
        for step in (-1, 1, -2, -3):
            yield from (Rank(o, len(o.shape) + step) for o in reversed(operands))


def _is_of_a_mask(operand: Operand) -> bool:
    return {array_role_of(name_of(place)) for place in operand.sources} == {ArrayRole.MASK}


def _shortfall(message: str) -> int:
    found = re.search(r"(\d+)\)\. Kernel size: \(.*?(\d+)\)", message)
    return math.ceil(int(found[2]) / max(1, int(found[1]))) if found else 0


def _of_numbers(clash: Clash) -> Iterator[Demand]:
    """For any other error that names the size which it got, and the one that it wanted."""
    if re.fullmatch(r"conv\w+|linear|cat|\w*pool\w*|pad", clash.operation):
        return
    text = re.sub(r"\[.*?\]|dimension \d", "", clash.message)
    numbers = [n for n in dict.fromkeys(map(int, re.findall(r"\b\d{1,5}\b", text))) if n > 1][:4]
    for operand in clash.operands[:3]:
        for axis in reversed(range(1, len(operand.shape))):
            if operand.shape[axis] in numbers:
                yield from (Size(operand, axis, number) for number in numbers)


def _integers(options: list[object]) -> list[int]:
    items = (o if isinstance(o, tuple | list) else [o] for o in options)
    return [item for some in items for item in some if type(item) is int]
