"""Chooses the base: the fit's arguments, with no two values equal by accident and no dropout."""

from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import (
    DEFAULT,
    Argument,
    Arguments,
    Array,
    Python,
    arrays_in,
    describe,
)
from census_worker.comparison import sizes
from census_worker.comparison.changes import Changes, is_fitted
from census_worker.comparison.probes import Call, Inputs, Probe, fitted, sum_of
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import NO_EVIDENCE, Survey, is_rate, rule_of, setting, value_of
from census_worker.comparison.trials import Trials
from census_worker.comparison.values import OTHER_WIDTHS, fraction, is_no_width, may_be_a_fraction
from census_worker.failures import Refusal
from census_worker.fit import layouts
from census_worker.fit.layouts import Layout
from census_worker.fit.ranges import unbounded
from census_worker.fit.roles import ArrayRole, Role
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.fit.space import Point, Space
from census_worker.target import Target
from census_worker.variations import main_of

_DEEP = 4
THE_FIT = "the fit's own arguments"
# What a fitted size may be instead, where another has its value.
_UNLIKE: dict[Role | None, list[str]] = {
    Role.OTHER_WIDTH: OTHER_WIDTHS,
    Role.WIDTH: ["width + 8 * heads", "5 * width"],
    Role.INNER: ["3 * width"],
    Role.HEAD_WIDTH: ["12", "16"],
    Role.CLASSES: ["13"],
    Role.DEPTH: ["4", "3"],
    Role.WINDOW: ["4", "3"],
    Role.PATCH: ["4", "3"],
    None: ["6", "14", "18", "4"],
}
_OPTIONS = (None, Role.FLAG, Role.SCALE, Role.THETA, Role.EPSILON, Role.NORM, Role.ACTIVATION)


class Spreading(Changes):
    """From the fit to the base."""

    def __init__(self, survey: Survey, trials: Trials, fit: Arguments, usual: Inputs) -> None:
        super().__init__(survey, trials, fit, usual)
        if self._first.evaluates:
            self._shrink_a_model(may_lose_lines=True)
        rates = [s for s in survey.settings() if is_rate(s, value_of(s, fit)) and value_of(s, fit)]
        if not self._accept([sum_of(setting(slot, "0.0") for slot in rates)], *rates):
            for slot in rates:
                self._accept([setting(slot, "0.0")], slot)
        if self._first.evaluates:
            # What the code does outside an input's range counts too. The way back is inside it.
            for name, argument in unbounded(fit):
                self._accept([Probe(calls=(Call(arguments={name: argument}),))])
            self._give_an_array()
            self._shrink()
            self._spread_scalars()
            if not self._accept(Probe(sizes=found) for found in sizes.widths(self.base)):
                self._untie_a_width()
            for choose in (sizes.extents, sizes.batches):
                self._accept(Probe(sizes=found) for found in choose(self.base))
            self._spread_sizes()

    @property
    def is_cramped(self) -> bool:
        """Whether a standard input ran at no other extent, or with no other number of heads."""
        if not (self._first.evaluates and self._fit.sizes and any(arrays_in(self._fit.call))):
            return False
        stuck = {name for name, size in self._fit.sizes.items() if self.base.sizes[name] == size}
        is_stuck = stuck & sizes.used_by(self._fit) & {"length", "rows", "heads"}
        return bool(is_stuck) and layouts.is_standard(main_of(self._fit))

    def way_back(self) -> Probe:
        """The probe that departs from the base to the fit's own arguments."""
        probe = Probe(sizes=self._fit.sizes)
        for slot in self._changed:
            rule = rule_of(slot, self._fit)
            probe |= setting(slot, Argument(Python("None"), DEFAULT) if rule is None else rule)
        arrays = (
            name for name, item in self._passed().items() if not isinstance(item.value, Python)
        )
        if changed := [name for name in arrays if name in self._fit.call]:
            probe |= Probe(calls=(Call(arguments={n: self._fit.call[n] for n in changed}),))
        return replace(probe, name="", needs=())

    def _passed(self) -> dict[str, Argument]:
        return self._change.calls[0].arguments if self._change.calls else {}

    def _give_an_array(self) -> None:
        """Where all are optional, the fit may have passed none."""
        if not any(arrays_in(self.base.call)) and self._survey.slots.arrays:
            slot = self._survey.slots.arrays[0]
            if value_of(slot, self.base) is None:
                shapes = (
                    Array((), "int64", "(batch, length)"),
                    Array((), "float32", layouts.TOKENS.rule),
                )
                likeliest = shapes if slot.array_role == ArrayRole.TOKEN_IDS else shapes[::-1]
                self._accept((setting(slot, fitted(array)) for array in likeliest), slot)

    def _shrink(self) -> None:
        """A deep stack costs probes, and a small size needn't grow with the width."""
        further = self._survey.further_widths()
        for slot in self._survey.settings():
            value = value_of(slot, self.base)
            if slot.role == Role.DEPTH and type(value) is int and value > _DEEP:
                self._accept([setting(slot, repr(_DEEP))], slot)
            elif slot in further and is_no_width(slot):
                self._accept([setting(slot, repr(slot.default))], slot)

    def _spread_scalars(self) -> None:
        taken: list[object] = [value_of(slot, self.base) for slot in self._survey.settings()]
        for slot, value in list(self._guessed()):
            if slot.role in (None, Role.SCALE) and may_be_a_fraction(slot) and value > 0:
                taken.append(fraction(slot.name, taken))
                self._accept([setting(slot, repr(taken[-1]))], slot)
        for slot in filter(self._is_guess, self._survey.settings()):
            items = value_of(slot, self.base)
            if isinstance(items, list | tuple) and {*map(type, items)} == {float}:
                for _ in items:
                    taken.append(fraction(slot.name, taken))
                self._accept([setting(slot, repr(type(items)(taken[-len(items) :])))], slot)

    def _untie_a_width(self) -> None:
        """A width of 1 may have run by broadcasting, where one size must be a multiple of another."""
        tied = [slot for slot, _ in self._guessed() if rule_of(slot, self.base) == "width"]
        for slot in reversed(tied[1:4]):
            rules: tuple[str, ...] = ("width // 4", "width // 2", "4 * width", "2 * width")
            value = value_of(slot, self.base)
            # Or it is no width at all, and stays as it is.
            rules = (repr(value), *rules) if value != 1 else rules
            wider = Probe(sizes={"width": 80, "heads": 5})
            if self._accept((wider | setting(slot, rule) for rule in rules), slot):
                return

    def _spread_sizes(self) -> None:
        taken: set[object] = {0, 1, 2, self.base.sizes.get("batch")}
        taken.add(self.base.sizes.get("width", 0) // self.base.sizes.get("heads", 1))
        # The first of these is the input's own width, so they go before those that may move.
        for slot, value in sorted(self._guessed(), key=lambda item: item[0].role != Role.WIDTH):
            if value in taken and isinstance(value, int) and value > 1 and not is_no_width(slot):
                self._accept(self._unlike(slot, taken), slot)
            taken |= {value, value_of(slot, self.base)}
            if slot.role == Role.WIDTH:
                taken.add(self.base.sizes.get("width"))

    def _unlike(self, slot: Slot, taken: set[object]) -> Iterator[Probe]:
        rules = _UNLIKE.get(slot.role, []) if self.base.sizes else []
        fresh = [rule for rule in rules if eval(rule, {}, dict(self.base.sizes)) not in taken]
        for rule in fresh[:2]:
            if slot.role == Role.PATCH and "rows" in sizes.used_by(self.base):
                # The image must still hold several patches.
                grids = (sizes.with_grid(self.base, 3 * int(rule), n * int(rule)) for n in (5, 3))
                yield from (setting(slot, rule) | Probe(sizes=grid) for grid in grids)
            yield setting(slot, rule)
        # It may be the width of another array.
        arrays = [(n, a.value) for n, a in self.base.call.items() if isinstance(a.value, Array)]
        if fresh and rule_of(slot, self.base) == "width":
            for name, array in arrays[1:4]:
                wider = fitted(replace(array, rule=array.rule.replace("width", f"({fresh[0]})")))
                yield setting(slot, fresh[0]) | Probe(calls=(Call(arguments={name: wider}),))


def usual_inputs(trials: Trials, given: Arguments) -> Inputs:
    """Probabilities, for code that takes their logarithm or checks their range."""
    normal = trials.run(Probe(evaluation_only=True), given)
    if not normal.constructs:
        raise Refusal(normal.answer | {"arguments": given.to_json()})
    if normal.evaluates and normal.is_finite:
        return Inputs.NORMAL
    other = trials.run(Probe(inputs=Inputs.PROBABILITIES, evaluation_only=True), given)
    return Inputs.PROBABILITIES if other.evaluates and other.is_finite else Inputs.NORMAL


def distinct_layouts(fit: Arguments) -> list[Layout]:
    """The ways to read the fit's main array, at sizes where nothing broadcasts by accident."""
    main = main_of(fit)
    same = (
        x for x in layouts.BY_RANK[len(main.shape)] if x.dtype == main.dtype and not x.class_token
    )
    wide = (replace(layout, batch=3, width=40, heads=5) for layout in same)
    return [
        layout.with_grid(6, 14) if layout.is_grid else layout.with_length(14) for layout in wide
    ]


def with_rules(survey: Survey, given: Arguments) -> Arguments:
    """Arguments that were declared and never fitted have no rules. This finds the likeliest."""
    if given.sizes or not any(arrays_in(given.call)):
        return given
    passed = [
        {n: a for n, a in part.items() if a.origin != DEFAULT} for part in (given.init, given.call)
    ]
    declared = Arguments(passed[0], passed[1])
    slots = Slots(survey.target, survey.analysis, declared, NO_EVIDENCE)
    space = Space(slots, survey.analysis)
    readings = [given]
    for layout in layouts.reading(main_of(given)):
        ruled = space.arguments(Point(slots.as_declared(layout, keep_width=True)))
        init = {name: ruled.init.get(name, item) for name, item in declared.init.items()}
        call = {name: ruled.call.get(name, item) for name, item in declared.call.items()}
        # The fit would add fields to a declared config.
        init |= {name: item for name, item in declared.init.items() if slots.init[name].fields}
        readings.append(Arguments(init, call, ruled.sizes))
    return max(readings, key=lambda a: repr(a).count("width"))


def invented_options(survey: Survey, base: Arguments) -> Iterator[Slot]:
    """Those that have neither a default nor a declared value."""
    for slot in survey.settings():
        rule = rule_of(slot, base)
        is_option = slot.role in _OPTIONS and rule != "None" and not sizes.is_named_in(rule or "")
        if is_option and is_fitted(slot, base) and slot.default is REQUIRED:
            yield slot


def invented(survey: Survey, base: Arguments) -> Iterator[str]:
    """A sentence for each of them."""
    for slot in invented_options(survey, base):
        yield f"`{'.'.join(slot.path[1:])}` has no default, so it was given {rule_of(slot, base)}."


def under_own_names(target: Target, given: Arguments) -> tuple[Arguments, dict[str, str]]:
    """Another version's base, and the new name of each argument that this one has renamed."""
    renamed, parts = {}, []
    for part, passed, own in (("init", given.init, target.init), ("call", given.call, target.call)):
        names = dict(zip(passed, own, strict=False))
        values = {}
        for name, item in passed.items():
            other = names.get(name, name)
            if name not in own and other not in passed and other != "*":
                default = own[other].default
                # Otherwise one option has gone, and another has come in its place.
                if default is REQUIRED or item.default in ("", describe(default)):
                    renamed[f"{part}.{name}"], name = f"{part}.{other}", other
            if item.origin != DEFAULT:
                values[name] = item
        parts.append(values)
    return Arguments(parts[0], parts[1], given.sizes), renamed


def with_new_fields(survey: Survey, given: Arguments) -> tuple[Arguments, list[str]]:
    """Our `Config` stands for the repository's, and so gains the fields that that one has gained."""
    probe, notes = Probe(), []
    for slot in survey.settings():
        is_new = len(slot.path) > 2 and slot.default is REQUIRED and rule_of(slot, given) is None
        if is_new and slot.literals:
            probe |= setting(slot, slot.literals[0])
            notes.append(f"`{'.'.join(slot.path[1:])}` is new, and was given {slot.literals[0]}.")
    return invocations(probe, given)[0][1] if notes else given, notes
