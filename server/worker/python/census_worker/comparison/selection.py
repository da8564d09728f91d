"""Chooses among a draft's probes, where taking all of them would cost too much."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from census_worker.comparison.base import THE_FIT
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Precision, Probe

_MAX_PROBES = 60
_MIN_PROBES = 12
# In the units of Watch: the base's work, times the number of probes.
_PLAN_WORK = 120_000_000
# A probe that costs more, and many times what the base does, is taken only for a changed line.
_MAX_PROBE_WORK = 150_000_000
_TIMES_THE_BASE = 12


def select(draft: Draft, is_second: bool) -> list[Probe]:
    """In their order. The first side's plan has the general ones, so the second can spare them."""
    room = max(_MIN_PROBES, min(_MAX_PROBES, _PLAN_WORK // max(1, draft.plain.work)))
    numbers = range(len(draft.kept))
    needed = {
        0,
        *draft.required,
        *(i for i in numbers if draft.kept[i][0].declared),
        *_for_changes(draft),
    }
    others = [i for i in numbers if i not in needed and _is_affordable(draft, i)]
    near = [i for i in others if draft.focus.is_near(draft.kept[i][0])]
    near.sort(key=lambda i: draft.focus.distance_of(draft.kept[i][0]))
    queues = [near[::2], near[1::2]]
    if is_second and room < _MAX_PROBES // 2:
        queues.append([i for i in others if _is_long(draft.kept[i][0])])
    else:
        queues += [list(_by_new_lines(draft, others)), *_by_kind(draft, others)]
    in_turn = (i for turn in itertools.zip_longest(*queues) for i in turn if i is not None)
    chosen = needed.union(list(dict.fromkeys(in_turn))[: room - 1])
    return _named_apart([draft.kept[index][0] for index in sorted(chosen)])


def _is_long(probe: Probe) -> bool:
    return probe.evaluation_only and bool(probe.sizes)


def _is_affordable(draft: Draft, index: int) -> bool:
    probe, trial = draft.kept[index]
    limit = max(_MAX_PROBE_WORK, _TIMES_THE_BASE * draft.plain.work)
    if probe.name == THE_FIT:
        # The user's own sizes are taken in full, whatever they cost.
        return not probe.evaluation_only
    return trial.work <= limit or _is_long(probe)


def _for_changes(draft: Draft) -> Iterator[int]:
    """For each changed statement, the first that runs it, and a cheap one if there is one."""
    order = sorted(range(len(draft.kept)), key=lambda i: not _is_affordable(draft, i))
    for statement in draft.focus.changed:
        runners = (i for i in order if statement.is_among(draft.kept[i][1].lines))
        yield from itertools.islice(runners, 1)


def _by_new_lines(draft: Draft, numbers: list[int]) -> Iterator[int]:
    """Each runs the most lines that none before it does."""
    fresh = {i: draft.kept[i][1].lines - draft.plain.lines for i in numbers}
    while fresh := {i: lines for i, lines in fresh.items() if lines}:
        best = max(fresh, key=lambda i: len(fresh[i]))
        yield best
        fresh = {i: lines - fresh[best] for i, lines in fresh.items()}


def _by_kind(draft: Draft, numbers: list[int]) -> list[list[int]]:
    kinds: dict[object, list[int]] = defaultdict(list)
    for index in numbers:
        probe = draft.kept[index][0]
        kind = (probe.inputs == draft.usual, bool(probe.sizes), bool(probe.needs), _is_long(probe))
        kinds[kind if probe.precision == Precision.FLOAT64 else None].append(index)
    return list(kinds.values())


def _named_apart(probes: list[Probe]) -> list[Probe]:
    seen = Counter[str]()
    named = []
    for probe in probes:
        seen[probe.name] += 1
        count = seen[probe.name]
        named.append(replace(probe, name=f"{probe.name} ({count})") if count > 1 else probe)
    return named
