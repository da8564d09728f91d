"""Fits a definition by its examples or by itself, and asks its owners where that fails or had to make things up."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from census_worker.arguments import DECLARED, DEFAULT, FITTED, Argument, Arguments, arrays_in, at
from census_worker.captured.numbers import Number, changed_value
from census_worker.captured.shrinker import Shrinker
from census_worker.failures import Refusal
from census_worker.fit.attempt import Reached, attempt
from census_worker.fit.examples import at_standard_sizes
from census_worker.fit.explorer import MAX_PARAMETERS
from census_worker.fit.parts import Assembly
from census_worker.fit.search import WORK, Search
from census_worker.fit.sighting import Sighting
from census_worker.host import Host
from census_worker.scan.evidence import Evidence, Owner
from census_worker.scan.owners import EXAMPLES
from census_worker.target import Target

# No further owner is asked once all the searches together have done this much.
_TOTAL_WORK = 5 * WORK
_SMALL_SIDE = 8

# Gives the globals of a file, as it is loaded together with the owners.
type Loader = Callable[[str], dict[str, Any]]


class Fitter:
    def __init__(self, host: Host, load_company: Callable[[], Loader], has_examples: bool) -> None:
        self._host, self._load_company, self._has_examples = host, load_company, has_examples
        self._silent = host.silent()
        self._work = 0

    def fit(self, target: Target, declared: Arguments, evidence: Evidence) -> Arguments:
        """Raises Refusal with the furthest attempt of its own search."""
        if not (company := evidence.get("company")):
            return self._search(target, declared, evidence, self._host)[0]
        plan = company["plan"]
        own = Owner(path=plan["path"], symbol=plan["symbol"], evidence=evidence, owners=[])
        for seen in self._sightings(target, own) if self._has_examples else ():
            standard = at_standard_sizes(seen)
            if not (declared.init or declared.call) and self._runs(target, standard):
                return target.complete(standard)
            if found := self._from_sighting(target, seen, declared, evidence):
                return found
        return self._fit(target, declared, own | {"owners": company["owners"]}, self._host)

    def _fit(self, target: Target, declared: Arguments, own: Owner, host: Host) -> Arguments:
        try:
            fit, search = self._search(target, declared, own["evidence"], host)
        except Refusal as refusal:
            if refusal.answer["outcome"] == "OUTCOME_RAISED":
                for seen in self._sightings(target, own):
                    if found := self._from_sighting(target, seen, declared, own["evidence"]):
                        return found
            raise
        is_open = host is self._host and not (declared.init or declared.call)
        if search.is_doubtful and is_open and (found := self._corrected(target, fit, own)):
            return found
        invented = search.invented
        for seen in self._sightings(target, own) if invented else ():
            real = {name: seen.init[name] for name in invented if name in seen.init}
            real = {name: item for name, item in real.items() if not _is_same(item, fit, name)}
            if real and self._runs(target, mended := replace(fit, init=fit.init | real)):
                return target.complete(mended)
        return fit

    def _corrected(self, target: Target, fit: Arguments, own: Owner) -> Arguments | None:
        """What the first owner that calls it passes, if those are arrays of another kind."""
        sightings = self._sightings(target, own, self._work + WORK)
        seen = next((one for one in sightings if one.call), None)
        if not seen or all(_outline(seen, name) == _outline(fit, name) for name in fit.call):
            return None
        return self._from_sighting(target, seen, Arguments(), own["evidence"])

    def _search(
        self, target: Target, declared: Arguments, evidence: Evidence, host: Host
    ) -> tuple[Arguments, Search]:
        assembly = Assembly(host)
        try:
            return assembly.fit(target, declared, evidence)
        finally:
            self._work += assembly.work

    def _from_sighting(
        self, target: Target, seen: Arguments, declared: Arguments, evidence: Evidence
    ) -> Arguments | None:
        """An owner may have built it at its real size, or not have got as far as calling it."""

        def fit_the_rest(shrunk: Arguments) -> Arguments:
            init = {name: item for name, item in shrunk.init.items() if name in seen.init}
            given = Arguments(init | declared.init, declared.call)
            return self._search(target, given, evidence, self._host)[0]

        try:
            if declared.init or declared.call:
                fit = Arguments(seen.init | declared.init, seen.call | declared.call)
                return target.complete(fit) if self._runs(target, fit) else None
            fit = Shrinker(target, seen.resized({}), self._silent).fit(fit_the_rest)
        except (Refusal, ValueError):
            return None
        if (roomier := _with_larger_maps(fit)) != fit and self._runs(target, roomier):
            fit = roomier
        return Arguments(_as_fitted(fit.init), _as_fitted(fit.call), fit.sizes)

    def _runs(self, target: Target, arguments: Arguments) -> bool:
        run = attempt(target, arguments, self._silent, MAX_PARAMETERS)
        self._work += run.work
        return run.reached == Reached.END and not run.accidental

    def _sightings(
        self, target: Target, own: Owner, most_work: int = _TOTAL_WORK
    ) -> Iterator[Arguments]:
        for owner in (None, *own["owners"]):
            if self._work > most_work:
                return
            sighting = None
            # Whatever is wrong with one owner, the next may do. It may also fail after the sighting.
            with contextlib.suppress(Exception, SystemExit):
                sighting = Sighting(self._target_of(own), target.namespace)
                self._watch(sighting, owner) if owner else self._read_examples(sighting, own)
            if sighting and sighting.arguments:
                yield sighting.arguments

    def _watch(self, sighting: Sighting, owner: Owner) -> None:
        target, arguments = self._target_of(owner), Arguments()
        try:
            arguments = (
                self._fit(target, arguments, owner, self._silent) if target.is_class else arguments
            )
        except Refusal as refusal:
            arguments = Arguments.from_json(refusal.answer["arguments"])
        with sighting.watching():
            self._work += attempt(target, arguments, self._silent, MAX_PARAMETERS).work

    def _read_examples(self, sighting: Sighting, own: Owner) -> None:
        of_init, of_call = map(self._company(own["path"]).get, EXAMPLES)
        if of_call:
            # They may take gigabytes, and only their shapes count.
            with torch.device("meta"):
                sighting.note(list(of_init()) if of_init else [], list(of_call()))

    def _target_of(self, owner: Owner) -> Target:
        namespace = self._company(owner["path"])
        return Target(namespace[owner["symbol"]], namespace, self._silent)

    @cached_property
    def _company(self) -> Loader:
        return self._load_company()


def _is_same(seen: Argument, fit: Arguments, name: str) -> bool:
    """The owner may have passed on what was made up for it."""
    texts = (getattr(at(a.value, fit.sizes), "text", "") for a in (seen, fit.init[name]))
    return len(set(texts)) == 1


def _outline(arguments: Arguments, name: str) -> list[tuple[str, list[bool]]]:
    """Of each array in one argument of the call, the dtype and which axes after the first are 1."""
    arrays = arrays_in(arguments.call[name].value) if name in arguments.call else ()
    return [(array.dtype, [size == 1 for size in array.shape[1:]]) for array in arrays]


def _with_larger_maps(fit: Arguments) -> Arguments:
    """An owner's small image may be down to one cell, which shows nothing of a kernel."""
    sides = [side for a in arrays_in(fit.call) if len(a.shape) > 3 for side in a.shape[-2:]]
    if fit.sizes or min(sides, default=0) != 1 or max(sides) > _SMALL_SIDE:
        return fit

    def larger(number: Number) -> int:
        return number.value * (4 if len(number.shape) > 3 and number.axis > 1 else 1)

    values = {n: changed_value(a.value, n, larger, lambda n: n) for n, a in fit.call.items()}
    return replace(fit, call={n: replace(a, value=values[n]) for n, a in fit.call.items()})


def _as_fitted(arguments: dict[str, Argument]) -> dict[str, Argument]:
    origins = {DECLARED: FITTED, FITTED: FITTED, DEFAULT: DEFAULT}
    return {name: replace(item, origin=origins[item.origin]) for name, item in arguments.items()}
