"""The probes of code that launches kernels: each size past several blocks, and on a block's edge."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Sizes, arrays_in
from census_worker.comparison import by_shape, sizes
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Inputs, Precision, Probe
from census_worker.kernels.log import log
from census_worker.variations import AXIS, main_of

_LARGEST_BLOCK = 4096
# In the units of Watch, with training. A comparison makes each call several times.
_MAX_WORK = 150_000_000


def plan_blocks(draft: Draft) -> list[str]:
    """Returns notes. Unlike other probes, these are kept where they give NaN, as unwritten memory does."""
    draft.allow(4)
    log.stray_read = ""
    found = list(past_blocks(draft))
    exact = replace(by_shape.in_precision(Precision.FLOAT32), evaluation_only=False)
    # On a GPU, only probes of precision run what the compiler makes.
    rounded = [replace(exact, name=f"float32, {probe.name}", sizes=probe.sizes) for probe in found]
    for probe in (*found, *rounded):
        draft.required.add(len(draft.kept))
        draft.keep(probe, draft.trial(replace(probe, precision=Precision.FLOAT64)))
    if by_shape.has_floats(draft.base):
        draft.required.add(len(draft.kept))
        draft.keep(Probe("strided inputs, with gradients", inputs=Inputs.STRIDED), draft.plain)
    return [log.stray_read] if log.stray_read else []


def past_blocks(draft: Draft) -> Iterator[Probe]:
    """For each axis, the largest ragged size and the largest even one that run and are affordable."""
    named = (size for size in sizes.named_sizes(draft) if size.bit_count() == 1)
    blocks = sorted({min(size, _LARGEST_BLOCK) for size in (*log.blocks, *named, 16) if size >= 16})
    for axis in _axes(draft):
        for choices in ([2 * block + 3 for block in blocks], [2 * block for block in blocks]):
            probes = (Probe(f"{axis} {n}", _along(draft, axis, n)) for n in reversed(choices))
            yield from itertools.islice((p for p in probes if _is_worth_taking(draft, p)), 1)


def _is_worth_taking(draft: Draft, probe: Probe) -> bool:
    trial = draft.trial(probe, most_work=_MAX_WORK)
    return trial.evaluates and not trial.watch.is_spent


def _axes(draft: Draft) -> list[str]:
    used = sizes.used_by(draft.base)
    if named := [name for name in ("width", "length", "rows", "columns", "batch") if name in used]:
        return named
    rank = len(main_of(draft.base).shape) if any(arrays_in(draft.base.call)) else 0
    return [f"{AXIS}{axis}" for axis in reversed(range(rank))]


def _along(draft: Draft, axis: str, size: int) -> Sizes:
    """With the other sizes small, which leaves more for this one."""
    base = draft.base
    if axis.startswith(AXIS):
        return {axis: size}
    extent = {"length": (size, 3, 3), "rows": (3, size, 3), "columns": (3, 3, size)}
    own = {"width": {"width": size, "heads": 1}, "batch": {"batch": size}}.get(axis, {})
    return {"batch": 2, **sizes.of_extent(base, *extent.get(axis, (3, 3, 3))), **own}
