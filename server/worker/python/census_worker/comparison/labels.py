"""The probes that pass labels: all over their range, and those that the code singles out."""

import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Array, arrays_in
from census_worker.comparison.arrays import counter, rules_of_axes, shape_of
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Probe, fitted, passing
from census_worker.comparison.watch import Event

_MAX_LABELS = 3
_TARGET = re.compile(r"(?i)(.*_)?(targets?|labels?|gt|truth|true|gold|class(es)?)(_.*)?|[yt]")


def plan_labels(draft: Draft) -> list[Probe]:
    """Returns a departure for each array that took labels which the base doesn't give it."""
    optional = [probe for probe, _ in draft.kept if len(probe.calls) == 1 and not probe.init]
    passed = [(Probe(), draft.base.call), *((p, p.calls[0].arguments) for p in optional)]
    done: set[str] = set()
    found = []
    for host, arguments in passed:
        for name, item in arguments.items():
            if not isinstance(item.value, Array) or name in done:
                continue
            done.add(name)
            if item.value.dtype == "int64":
                found += _plan_values(draft, host, name, item.value)[:1]
            elif "float" in item.value.dtype and item.value is not _first_array(draft):
                found += _plan_integers(draft, host, name, item.value)[:1]
    return found


def _first_array(draft: Draft) -> Array | None:
    return next(arrays_in(draft.base.call), None)


def _passing(host: Probe, name: str, value: Array | str, title: str) -> Probe:
    return replace(host | passing(name, fitted(value), title), name=title)


def _plan_integers(draft: Draft, host: Probe, name: str, array: Array) -> list[Probe]:
    """A target that ran as probabilities may also be the index of a class."""
    if not (_TARGET.fullmatch(name) or Event.PASSED_A_TARGET_ON in draft.trial(host).watch.events):
        return []
    for labels in _as_labels(array):
        probe = _passing(host, name, labels, f"{name} as integers")
        # Most arithmetic takes integers by accident, and broadcasts them too.
        is_meant = draft.trial(probe).watch.indexes or draft.reaches_more(probe)
        if draft.works(probe) and (is_meant or draft.trial(probe).watch.labels):
            draft.keep(probe)
            return [*_plan_values(draft, probe, name, labels), probe]
    return []


def _as_labels(array: Array) -> Iterator[Array]:
    """Without the axis of the classes, with one in its place, and as it is."""
    axes = rules_of_axes(array)
    shapes = [axes[:-1], [*axes[:1], *axes[2:]], [*axes[:1], "1", *axes[2:]], axes]
    return (Array((), "int64", rule) for rule in dict.fromkeys(map(shape_of, shapes)))


def _plan_values(draft: Draft, host: Probe, name: str, array: Array) -> list[Probe]:
    """Returns the probes with a label that is singled out."""
    steps, trial = counter(rules_of_axes(array)), draft.trial(host)
    shapes = (a.shape for a in arrays_in(draft.base.call) if "float" in a.dtype)
    ranges = trial.watch.tables | {size for shape in shapes for size in shape[1:]}
    ranges |= {array.shape[-1] for array in trial.outputs if array.dim()} | trial.weight_sizes
    # The first is the last of its range, where an error by one shows.
    draft.keep_first(
        _passing(host, name, f"({steps} * 37 + {size - 1}) % {size}", f"{name} up to {size - 1}")
        for size in sorted((size for size in ranges if size > 4), reverse=True)[:6]
    )
    found = []
    # The usual integers are 0 to 3, but a few of them needn't have each.
    for label in sorted(trial.watch.labels, key=lambda n: (0 <= n <= 3, n))[:_MAX_LABELS]:
        rule = f"torch.where({steps} % 3 == 1, {label}, {steps} % 4)"
        found.append(draft.keep_first([_passing(host, name, rule, f"{name} with {label}")]))
    return list(filter(None, found))
