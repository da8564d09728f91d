"""The sizes of the base, and the probes at other sizes."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Arguments, Sizes, Tuple, Value
from census_worker.comparison.by_shape import LONG
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe
from census_worker.comparison.survey import rule_of, setting, value_of
from census_worker.comparison.trials import MAX_TRIAL_WORK
from census_worker.fit.layouts import grid_rows
from census_worker.fit.roles import Role, role_of

_NAMES = re.compile(r"\b(batch|width|heads|length|rows|columns|frames)\b(?!=)")
_LARGE_SIDE = 32
_MAX_NAMED = 4096
_MAX_LONG_PROBES = 3
# Two heads' scores at the longest length, which take 270 MB in float64.
_MAX_ELEMENTS = 35_000_000
_LENGTHS = (Role.MAX_LENGTH, Role.LENGTH, Role.WINDOW)


def is_named_in(rule: str) -> bool:
    return bool(_NAMES.search(rule))


def used_by(arguments: Arguments) -> set[str]:
    """The sizes that some rule names."""

    def rules(value: Value) -> str:
        return " ".join(map(rules, value.items)) if isinstance(value, Tuple) else value.rule

    items = (*arguments.init.values(), *arguments.call.values())
    return {name for item in items for name in _NAMES.findall(rules(item.value))}


def widths(fit: Arguments) -> Iterator[Sizes]:
    """For the base, best first."""
    if used_by(fit) & {"width", "heads"}:
        width, heads = fit.sizes["width"], fit.sizes["heads"]
        pairs = [(40, 5), (80, 5), (96, 6), (160, 5), (20, 5), (128, 4), (3 * width, heads)]
        pairs += [(width, 5 if width % 5 == 0 else 4)] if "heads" in used_by(fit) else []
        yield from ({"width": width, "heads": heads} for width, heads in pairs)


def extents(fit: Arguments) -> Iterator[Sizes]:
    if _is_grid(fit):
        rows, columns = fit.sizes["rows"], fit.sizes["columns"]
        frames = 4 if "frames" in used_by(fit) else fit.sizes["frames"]
        grids = [(7, 9), (6, 14), (12, 28), (2 * rows, 3 * columns), (7, 7), (3 * rows,) * 2]
        if rows >= _LARGE_SIDE:
            # It needs that many, so smaller grids would only raise.
            grids = [(rows, 3 * columns // 2), (rows, 2 * columns), *grids[3:]]
        for count in dict.fromkeys([frames, fit.sizes["frames"]]):
            yield from (with_grid(fit, *grid, count) for grid in grids)
    elif "length" in used_by(fit):
        lengths = (11, 14, 12, 3 * fit.sizes["length"], 9, 7)
        yield from (with_length(fit, length) for length in lengths)


def batches(fit: Arguments) -> Iterator[Sizes]:
    if "batch" in used_by(fit):
        taken = {fit.sizes[name] for name in used_by(fit) - {"batch"}}
        yield from ({"batch": size} for size in (3, 5, 6) if size not in taken)


def _is_grid(arguments: Arguments) -> bool:
    return bool(used_by(arguments) & {"rows", "columns"})


def _extra_tokens(sizes: Sizes) -> int:
    return sizes["length"] - sizes["rows"] * sizes["columns"] * sizes["frames"]


def with_grid(base: Arguments, rows: int, columns: int, frames: int = 0) -> Sizes:
    frames = frames or base.sizes["frames"]
    length = rows * columns * frames + _extra_tokens(base.sizes)
    return {"rows": rows, "columns": columns, "frames": frames, "length": length}


def with_length(base: Arguments, length: int) -> Sizes:
    cells = max(1, length - _extra_tokens(base.sizes))
    return {"length": length, "rows": grid_rows(cells), "columns": cells // grid_rows(cells)}


def of_extent(base: Arguments, length: int, rows: int, columns: int) -> Sizes:
    return with_grid(base, rows, columns) if _is_grid(base) else with_length(base, length)


def plan_sizes(draft: Draft) -> None:
    base = draft.base
    if not base.sizes:
        return
    draft.keep_first([Probe("batch 1", {"batch": 1})])
    for name, batch, heads, extent in (
        ("even sizes", 4, {"width": 96, "heads": 6}, of_extent(base, 16, 8, 12)),
        ("odd sizes", 5, {"width": 27, "heads": 3}, of_extent(base, 7, 11, 5)),
        ("equal sizes", 8, {"width": 8, "heads": 1}, of_extent(base, 8, 8, 8)),
    ):
        choices = ({"batch": batch, **heads, **extent}, {**heads, **extent}, extent, heads)
        draft.keep_first(Probe(name, choice) for choice in choices if _matters(choice, base))
    if "heads" in draft.layout.axes or any(s.role == Role.HEADS for s in draft.survey.settings()):
        draft.keep_first(Probe("4 heads", {"width": 4 * w, "heads": 4}) for w in (6, 16))
    draft.keep_first([Probe("one position", of_extent(base, 1, 1, 1), evaluation_only=True)])
    # An input that is exactly one window often has a path of its own.
    windows = {size for name, size in draft.plain.attributes if role_of(name) == Role.WINDOW}
    for size in sorted(size for size in windows if 1 < size <= _LARGE_SIDE)[:2]:
        exact = Probe(f"one window of {size}", of_extent(base, size, size, size))
        if draft.reaches_more(exact):
            draft.keep(exact)


def _matters(sizes: Sizes, base: Arguments) -> bool:
    return any(sizes[name] != base.sizes[name] for name in used_by(base) & sizes.keys())


def plan_calls_in_turn(draft: Draft) -> None:
    """What one call leaves behind may be stale in the next."""
    base = draft.base
    turns: list[list[Sizes]] = [[{}, {}]]
    if base.sizes:
        length, rows, columns = (base.sizes[name] for name in ("length", "rows", "columns"))
        longer = of_extent(base, 2 * length, 2 * rows, columns)
        # As many cells, so that only the shape tells the two apart.
        shorter = of_extent(base, length // 2, columns, rows)
        turns[:0] = [{}, longer, {**shorter, "batch": 2}], [{}, longer, {}], [{}, {"batch": 2}]
    calls = (tuple(Call(sizes=sizes) for sizes in turn) for turn in turns)
    draft.keep_first(Probe("one call after another", calls=c, evaluation_only=True) for c in calls)


def plan_lengths(draft: Draft) -> Probe | None:
    """Lengths past 256, and past the sizes that the code names. Returns the first."""
    if not used_by(draft.base) & {"length", "rows", "columns"}:
        return None
    named = named_sizes(draft)
    first = draft.keep_first(past(draft, LONG - 5))
    if _is_grid(draft.base) and (sides := [size for size in named if size <= 256]):
        rows, columns = draft.base.sizes["rows"], draft.base.sizes["columns"]
        heights = (sides[-1] + 3, (sides[-1] // rows + 1) * rows)
        draft.keep_first(_long(draft, (with_grid(draft.base, h, columns) for h in heights)))
    longer = [
        size for size in named if size >= LONG and first and is_affordable(draft, first, size)
    ]
    for size in longer[-_MAX_LONG_PROBES:]:
        draft.keep_first(past(draft, size))
    return first


def past(draft: Draft, size: int) -> Iterator[Probe]:
    """Ragged if the code allows that, then a multiple of what ran, and at last the size itself."""
    base = draft.base
    if not _is_grid(base):
        step = base.sizes["length"] * 16
        lengths = (size + 5, (size // step + 1) * step, size)
        return _long(draft, (with_length(base, length) for length in lengths))
    rows, columns, side = base.sizes["rows"], base.sizes["columns"], math.isqrt(size) | 1
    times = math.isqrt(size // (rows * columns)) + 1
    grids = ((side + 2 * (side**2 + 2 * side <= size), side + 2), (times * rows, times * columns))
    return _long(draft, (with_grid(base, *grid) for grid in grids))


def _long(draft: Draft, extents: Iterator[Sizes]) -> Iterator[Probe]:
    base, slim = draft.base, _slim(draft)
    for extent in extents:
        grid = f"grid {extent['rows']}x{extent['columns']}"
        name = grid if _is_grid(base) else f"length {extent['length']}"
        probe = Probe(name, {**slim, **extent}, evaluation_only=True)
        # Past its maximum, code may extend a table. Where it can't, the maximum is raised.
        yield probe
        for slot in draft.survey.settings():
            value = value_of(slot, base)
            is_limit = (
                slot.role in (Role.MAX_LENGTH, Role.LENGTH) and type(value) is int and value > 1
            )
            if is_limit and not is_named_in(rule_of(slot, base) or ""):
                probe |= setting(slot, "length + 7")
        yield replace(probe, name=name)


def _slim(draft: Draft) -> Sizes:
    """The least batch, width and heads that run, since scores grow with the length's square."""
    choices: list[Sizes] = [
        {"batch": 1, "width": 8, "heads": 1},
        {"batch": 1, "width": 16, "heads": 2},
        {"batch": 1},
    ]
    return next((c for c in choices if draft.works(Probe(sizes=c, evaluation_only=True))), {})


def is_affordable(draft: Draft, long: Probe, length: int, share: float = 1) -> bool:
    """Extrapolates from a long probe that ran, in which large arrays are taken to be scores."""
    trial, known = draft.trial(long), long.sizes["length"]
    growth = (length / known) ** (2 if trial.watch.largest >= known**2 else 1)
    # The cost of starting an operation doesn't grow, unless there is a loop.
    fixed = min(trial.work, draft.plain.work) // 2
    work = (trial.work - fixed) * growth
    return trial.watch.largest * growth <= _MAX_ELEMENTS * share and work <= MAX_TRIAL_WORK * share


def named_sizes(draft: Draft, most: int = _MAX_NAMED) -> list[int]:
    """The numbers in the code that may be a window, a block or a tile, in ascending order."""
    survey = draft.survey
    nodes = [node for s in survey.statements if not s.is_inert for node in s.nodes]
    found: list[object] = [node.value for node in nodes if isinstance(node, ast.Constant)]
    found += survey.constants()
    found += (value for _, value in draft.plain.attributes)
    found += (value_of(slot, draft.base) for slot in survey.settings())
    # A width is no length, though a table of positions has one as its size.
    sizes = {n for n in found if type(n) is int} - draft.plain.weight_sizes
    sizes |= {value for name, value in draft.plain.attributes if role_of(name) in _LENGTHS}
    return sorted(size for size in sizes if 16 <= size <= most)
