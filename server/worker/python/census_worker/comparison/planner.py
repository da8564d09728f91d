"""Answers a PlanRequest for Python source.

Each probe departs from the base in one way, and is planned only if it ran here. Both sides of a
comparison plan, so a probe that shows nothing new on this side may be left to the other.
"""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import replace

from census_worker.arguments import DECLARED, Argument, Arguments, Tuple, Value, at
from census_worker.comparison import arrays, by_shape, options, rates, sequences, sizes
from census_worker.comparison.attributes import plan_attributes
from census_worker.comparison.base import (
    THE_FIT,
    Spreading,
    distinct_layouts,
    invented,
    under_own_names,
    usual_inputs,
    with_new_fields,
    with_rules,
)
from census_worker.comparison.blocks import has_kernels, plan_blocks
from census_worker.comparison.caches import plan_caches
from census_worker.comparison.checkpoints import plan_older_checkpoint
from census_worker.comparison.combining import (
    plan_combinations,
    plan_operands,
    plan_ways_with_each_option,
    plan_ways_with_options,
)
from census_worker.comparison.containers import plan_layers
from census_worker.comparison.draft import Draft
from census_worker.comparison.focus import Focus
from census_worker.comparison.kinds import plan_kinds
from census_worker.comparison.labels import plan_labels
from census_worker.comparison.limits import plan_limits
from census_worker.comparison.marks import plan_marks
from census_worker.comparison.placements import plan_placements
from census_worker.comparison.probes import Call, Inputs, Precision, Probe, passing
from census_worker.comparison.refitting import Refitting
from census_worker.comparison.selection import select
from census_worker.comparison.statements import Line, Statement
from census_worker.comparison.survey import NO_EVIDENCE, Survey
from census_worker.comparison.trials import Trials
from census_worker.failures import Refusal, message_of
from census_worker.fit.ranges import unbounded
from census_worker.fit.search import Search
from census_worker.host import Host, Json
from census_worker.target import Target

# In the units of Watch. A fit that costs more takes seconds for a step of training.
_FULL_SIZE = 50_000_000
# Past the 2,048 positions that float16 can count.
_LATE = 2100
# With more, the closure has pulled in much of a library, of which little will run.
_MANY_STATEMENTS = 1500
_NEEDS_BACKWARD = re.compile(r"backward|hook|checkpoint|requires_grad|grad_enabled|^Function$")


class Planner:
    def __init__(
        self, target: Target, statements: list[Statement], implementation: Json, host: Host
    ) -> None:
        self._target, self._statements, self._host = target, statements, host
        self._evidence = json.loads(implementation["evidence"]) or NO_EVIDENCE
        declaration = implementation.get("declaration", {})
        self._declared = [Probe.from_json(probe) for probe in declaration.get("probes", [])]

    def plan(self, request: Json, given: Arguments, fit: Callable[[], Arguments]) -> Json:
        """`fit` gives this side's own arguments. Raises Refusal if nothing can be constructed."""
        renamed: dict[str, str] = {}
        is_unrelated, keeps_base = request.get("unrelated"), request.get("keep_base")
        order = list(given.call) if keeps_base and not is_unrelated else []
        if keeps_base and not is_unrelated:
            given, renamed = under_own_names(self._target, given)
        given = _in_order(order, self._target.complete(given))
        survey = Survey(self._target, self._statements, self._evidence, given)
        notes: list[str] = []
        if keeps_base and not is_unrelated:
            given, notes = with_new_fields(survey, given)
        described = {"features": survey.features(), "defaults": survey.defaults()}
        base, probes = given, list[Probe]()
        if not request.get("describe_only"):
            draft, way_back = self._begin(request, survey, given, fit)
            try:
                if has_kernels(draft):
                    notes += plan_blocks(draft, for_strangers=bool(is_unrelated))
                self._fill(draft, request, way_back)
            except Exception as error:
                # The code's own objects are inspected, and may raise anything.
                notes.append(
                    f"Planning ended early, with {type(error).__name__}: {message_of(error)}"
                )
            survey, base = draft.survey, draft.base
            probes = select(draft, is_second=bool(keeps_base))
        return {
            "base": base.to_json(),
            "probes": [probe.to_json() for probe in probes],
            **described,
            "statements": [statement.to_json() for statement in self._statements],
            "renamed": renamed,
            "notes": notes if keeps_base else [*invented(survey, base), *notes],
        }

    def _begin(
        self, request: Json, survey: Survey, given: Arguments, fit: Callable[[], Arguments]
    ) -> tuple[Draft, Probe]:
        """A draft that has only the base, and the way back from that to the fit."""
        is_library = len(self._statements) > _MANY_STATEMENTS
        near = (s for s in self._statements if s.path == survey.path or not is_library)
        names = {word for statement in near for word in (statement.function, *statement.words)}
        trials = Trials(self._target, self._host, any(map(_NEEDS_BACKWARD.search, names)))
        usual = usual_inputs(trials, given)
        known = set(request.get("known_statements", []))
        as_given = trials.run(Probe(inputs=usual, evaluation_only=True), given)
        if is_library:
            is_small = as_given.work <= _FULL_SIZE
            ran = (trials.run(Probe(inputs=usual), given) if is_small else as_given).lines
            in_play = _in_play(survey, ran, known)
            survey = Survey(self._target, in_play, self._evidence, given)
        base, way_back = given, Probe()
        if not (request.get("keep_base") or request.get("unrelated")):
            survey, base, way_back = self._choose_base(survey, trials, given, usual)
        elif self._declared and not request.get("unrelated"):
            way_back = _way_to(fit)
        draft = Draft(survey, trials, base, usual, Focus(survey.statements, known))
        draft.keep(by_shape.BASE)
        draft.allow(1 if request.get("unrelated") else 0.15)
        if as_given.work <= _FULL_SIZE or not _is_free(given):
            draft.keep_first([replace(way_back, name=THE_FIT)])
        elif base != given:
            draft.keep(replace(way_back, name=THE_FIT, evaluation_only=True), as_given)
        return draft, way_back

    def _fill(self, draft: Draft, request: Json, way_back: Probe) -> None:
        if request.get("unrelated"):
            _plan_for_strangers(draft)
        else:
            self._plan_declared(draft, way_back)
            is_second = bool(request.get("keep_base"))
            _plan_for_versions(draft, Refitting(draft, self._evidence, self._host), is_second)
            if not request.get("computation_only"):
                draft.allow(0.1)
                plan_older_checkpoint(draft)
                plan_attributes(draft, is_second)

    def _choose_base(
        self, survey: Survey, trials: Trials, fit: Arguments, usual: Inputs
    ) -> tuple[Survey, Arguments, Probe]:
        """With the survey of that base, and the way back from it to the fit."""
        spreading = Spreading(survey, trials, with_rules(survey, fit), usual)
        if spreading.is_cramped and _is_free(fit):
            # The fit may run only because two of its sizes are equal.
            search = Search(self._target, Arguments(), self._evidence, self._host)
            if other := search.run_at(distinct_layouts(fit)):
                survey = Survey(self._target, survey.statements, self._evidence, other)
                base = Spreading(survey, trials, other, usual).base
                return survey, self._target.complete(base), _way_to(lambda: fit)
        return survey, self._target.complete(spreading.base), spreading.way_back()

    def _plan_declared(self, draft: Draft, way_back: Probe) -> None:
        """They were written for the declared sizes, and so depart from those."""
        restored = way_back.calls[0].arguments if way_back.calls else {}
        for number, declared in enumerate(self._declared, 1):
            sized = {**way_back.sizes, **declared.sizes}
            probe = replace(
                declared, sizes=sized, init=way_back.init | declared.init, declared=True
            )
            calls: list[Call] = []
            for call in declared.calls or (Call(),):
                if call.method:
                    slots = sequences.slots_of(draft, call.method)
                    before = replace(probe, calls=tuple(calls), declared=False)
                    calls.append(sequences.fill(draft, call, slots, before) or call)
                else:
                    calls.append(replace(call, arguments=restored | call.arguments))
            name = probe.name or f"declared probe {number}"
            draft.keep(replace(probe, name=name, calls=tuple(calls)))


def _in_order(order: list[str], complete: Arguments) -> Arguments:
    """An array's values go by its place in the call, which this side may declare in another order."""
    places = (name for name in order if name in complete.call)
    names = (next(places) if name in order else name for name in complete.call)
    return replace(complete, call={name: complete.call[name] for name in names})


def _is_free(arguments: Arguments) -> bool:
    return all(a.origin != DECLARED for a in (*arguments.init.values(), *arguments.call.values()))


def _in_play(survey: Survey, ran: frozenset[Line], known: set[str]) -> list[Statement]:
    """Of a whole library, the functions that are the implementation's own, ran or have changed."""
    scopes = {
        (s.path, s.scope)
        for s in survey.statements
        if s.path == survey.path or s.is_among(ran) or (known and s.key not in known)
    }
    return [s for s in survey.statements if (s.path, s.scope) in scopes]


def _way_to(fit: Callable[[], Arguments]) -> Probe:
    try:
        own = fit()
    except Refusal:
        return Probe()
    return Probe(sizes=own.sizes, init=own.init, calls=(Call(arguments=own.call),))


def _plan_for_versions(draft: Draft, refitting: Refitting, is_second: bool) -> None:
    """Each group has a share of the budget, so that none is left out for a class of many options."""
    _plan_inputs(draft)
    sizes.plan_sizes(draft)
    draft.allow(0.15)
    dropping = options.plan_rates(draft)
    filled = plan_layers(draft)
    draft.allow(0.15)
    given = arrays.plan_arrays(draft)
    draft.allow(0.03)
    # Labels that are singled out go first, so that they win where two set the same array.
    given = [*plan_labels(draft), *given]
    draft.allow(0.3)
    changed = options.plan_options(draft, may_share=True)
    draft.allow(0.03)
    given += arrays.plan_unforeseen(draft)
    extras = [*filled, *given, *filter(None, [dropping])]
    draft.allow(0.08)
    cached = plan_caches(draft)
    draft.allow(0.06)
    options.plan_zeros(draft)
    plan_placements(draft)
    plan_kinds(draft, is_second)
    sizes.plan_calls_in_turn(draft)
    draft.allow(0.1)
    paths = sequences.plan_other_paths(draft)
    sequences.plan_methods(draft, refitting)
    draft.allow(0.08)
    changed += options.plan_dependent_options(draft, [*extras, *changed])
    draft.allow(0.1)
    # A line may run alone, and yet be wrong only where two departures meet.
    orders = (("many options", changed), ("many other options", changed[::-1]))
    for path, (name, order) in itertools.product([Probe(), *paths, *cached[:1]], orders):
        probe = options.together(draft, [path, *(() if path in cached else extras), *order])
        draft.keep_first([replace(probe, name=(path | Probe(name)).name)])
    draft.allow(0.1)
    plan_ways_with_options(draft, changed)
    draft.allow(0.04)
    plan_operands(draft, [*changed, *extras])
    plan_limits(draft)
    draft.allow(0.03)
    plan_marks(draft)
    # A changed statement that no probe runs fails the check, which is worth more trials.
    draft.allow(1.5 if draft.focus.changed else 0.15)
    plan_combinations(draft, refitting, may_invent=is_second)
    draft.allow(0.1)
    plan_ways_with_each_option(draft, changed)
    # Few trials, but each may cost as much as a hundred others.
    draft.allow(4)
    _plan_precisions(draft, given, sizes.plan_lengths(draft))


def _plan_for_strangers(draft: Draft) -> None:
    _plan_inputs(draft)
    for probe in by_shape.of_axes(draft.base):
        draft.keep_first([probe])
    plain = len(draft.kept)
    for name, argument in unbounded(draft.base):
        draft.keep_first([passing(name, argument, f"{name} outside its range")])
    plan_marks(draft)
    options.plan_rates(draft)
    for probe in filter(draft.works, rates.by_role(draft.base)):
        draft.keep(probe)
    arrays.plan_arrays(draft)
    options.plan_options(draft, may_share=False)
    # The other side may read the same axes as other sizes, so no rule may be left.
    named = [(p, trial) for p, trial in draft.kept[plain:] if p.needs and not p.sizes]
    draft.kept[plain:] = [(_without_rules(probe, draft), trial) for probe, trial in named]
    for probe in by_shape.of_precisions(draft.base) if draft.plain.evaluates else ():
        draft.keep(probe, draft.plain)


def _without_rules(probe: Probe, draft: Draft) -> Probe:
    def plain(value: Value) -> Value:
        if isinstance(value, Tuple):
            return Tuple(tuple(map(plain, value.items)))
        return replace(value, rule="")

    def fixed(items: dict[str, Argument]) -> dict[str, Argument]:
        sizes = draft.layout.sizes
        return {n: replace(a, value=plain(at(a.value, sizes))) for n, a in items.items()}

    calls = tuple(replace(call, arguments=fixed(call.arguments)) for call in probe.calls)
    return replace(probe, init=fixed(probe.init), calls=calls)


def _plan_inputs(draft: Draft) -> None:
    """Other values seldom decide whether code runs, so they need no trial of their own."""
    if not draft.plain.runs:
        return
    for probe in by_shape.of_inputs(draft.base):
        if probe.inputs == Inputs.STRIDED:
            if draft.works(probe):
                draft.keep(probe)
        elif draft.usual == Inputs.NORMAL or draft.works(probe):
            draft.keep(probe, draft.plain)


def _plan_precisions(draft: Draft, given: list[Probe], long: Probe | None) -> None:
    if not draft.plain.evaluates:
        return
    for probe in by_shape.of_precisions(draft.base):
        if draft.usual == Inputs.NORMAL or probe.inputs == Inputs.NORMAL:
            draft.keep(probe, draft.plain)
    half = by_shape.in_precision(Precision.FLOAT16)
    # A constant that stands for minus infinity may not fit. A float expression would stay float32.
    for probe in [probe for probe in given if "of booleans" in probe.name][:1]:
        draft.keep(half | probe, draft.trial(probe))
    if late := draft.keep_first(arrays.late_positions(draft)):
        for precision in (Precision.FLOAT16, Precision.BFLOAT16):
            draft.keep(by_shape.in_precision(precision) | late, draft.trial(late))
    if long:
        draft.keep(by_shape.in_precision(Precision.BFLOAT16) | long, draft.trial(long))
        if sizes.is_affordable(draft, long, _LATE, share=0.05):
            for late in itertools.islice(filter(draft.works, sizes.past(draft, _LATE)), 1):
                draft.keep(half | late, draft.trial(late))
