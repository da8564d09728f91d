"""The arguments of the battery's probes, as ProbedArguments in worker.proto.

A family is the function, so its probes set aside what one implementation happened to choose: the
size of a model or of a window, and a scalar that the fit made up.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from census_worker import variations
from census_worker.arguments import DECLARED, Arguments
from census_worker.comparison import sizes
from census_worker.comparison.changes import SMALL, Changes
from census_worker.comparison.probes import Inputs, Probe, sum_of
from census_worker.comparison.realisation import invocations
from census_worker.comparison.survey import Survey, rule_of, setting, value_of
from census_worker.comparison.trials import Trial, Trials
from census_worker.comparison.values import may_be_a_fraction
from census_worker.fit.roles import Role
from census_worker.fit.slot import Slot
from census_worker.host import Json

# The standard length, so code that needs whole windows runs. Every long probe crosses it.
WINDOW = 4
_SCALARS = (0.37, 0.61, 0.23, 0.79, 0.47, 0.29)
_MOST_UNNAMED_WINDOWS = 8
# A smaller number without a telling name is no limit on the length.
_LEAST_LIMIT = 32


class Sizes(NamedTuple):
    far_length: int
    other_width: int
    other_heads: int


def probed_arguments(
    survey: Survey, trials: Trials, given: Arguments, as_given: bool, wanted: Sizes
) -> Json:
    usual, scalars, notes = given, Probe(), []
    if not as_given:
        standard = _Standard(survey, trials, given, Inputs.NORMAL)
        notes, usual, scalars = standard.settle(), standard.base, standard.distinct_scalars()
    other = list(variations.other_sizes(usual, wanted.other_width, wanted.other_heads))
    if scalars.settings:
        other = [invocations(scalars, arguments)[0][1] for arguments in (*other, usual)]
        notes.append(f"Its probe at other sizes has {scalars.name}.")
    return {
        "usual": usual.to_json(),
        "far": [arguments.to_json() for arguments in _far(survey, usual, wanted.far_length)],
        "other_sizes": [arguments.to_json() for arguments in other],
        "notes": notes,
    }


def _whole_numbers(slot: Slot, arguments: Arguments) -> list[int]:
    """Unless they follow the input."""
    value = value_of(slot, arguments)
    items: list[Any] = list(value) if isinstance(value, tuple | list) else [value]
    is_free = not sizes.is_named_in(rule_of(slot, arguments) or "")
    return items if is_free and all(type(item) is int for item in items) else []


def _far(survey: Survey, usual: Arguments, length: int) -> Iterator[Arguments]:
    """Code may go past its maximum by itself. Where it can't, the maximum is raised."""
    longer = list(variations.far(usual, length))
    yield from longer
    raised = Probe()
    for roles, least in (((Role.MAX_LENGTH, Role.LENGTH), 2), ((None,), _LEAST_LIMIT)):
        limits = [
            slot
            for slot in survey.settings()
            if slot.role in roles and type(value_of(slot, usual)) is int
            if any(least <= n <= length for n in _whole_numbers(slot, usual))
        ]
        raised |= sum_of(setting(slot, repr(2 * length)) for slot in limits)
        yield from (invocations(raised, arguments)[0][1] for arguments in longer if limits)


class _Standard(Changes):
    def settle(self) -> list[str]:
        """Shrinks the model, and sets its windows. Returns a sentence for each of the two."""
        if not self._first.evaluates:
            return []
        notes = []
        self._shrink_a_model(may_lose_lines=False)
        if self.base is not self._fit:
            notes.append(f"It was made smaller for its probes: {self._change.name or 'its input'}.")
        if sizes.used_by(self.base) & {"length", "rows"}:
            windows = list(filter(self._is_window, self._may_be_windows()))
            standard = self._standard(windows)
            if invocations(standard, self.base)[0][1] != self.base and self._accept([standard]):
                notes.append(f"Its probes have the standard window: {standard.name}.")
        return notes

    def distinct_scalars(self) -> Probe:
        """By their places in the signature, since another author has other names."""
        slots = (
            slot
            for slot, value in self._guessed()
            if slot.role in (None, Role.SCALE) and may_be_a_fraction(slot) and value > 0
        )
        scalars = Probe()
        for slot in slots:
            value = _SCALARS[len(scalars.settings) % len(_SCALARS)]
            trial = self._try(scalars | setting(slot, repr(value)))
            if trial.evaluates and trial.is_finite >= self._first.is_finite:
                scalars |= setting(slot, repr(value))
        return scalars

    def _try(self, probe: Probe) -> Trial:
        return self._trials.run(self._change | probe, self._fit)

    def _may_be_windows(self) -> Iterator[Slot]:
        unnamed = _MOST_UNNAMED_WINDOWS if self._first.work <= SMALL else 0
        for slot in self._survey.settings():
            passed = (self.base.init | self.base.call).get(slot.path[1])
            numbers = _whole_numbers(slot, self.base)
            if (passed and passed.origin == DECLARED) or min(numbers, default=0) < 2:
                continue
            if slot.role in (Role.WINDOW, Role.MAX_LENGTH):
                yield slot
            elif slot.role in (None, Role.LENGTH) and min(numbers) > WINDOW and unnamed:
                unnamed -= 1
                yield slot

    def _standard(self, windows: list[Slot]) -> Probe:
        """The smallest becomes the standard one. Those that were unequal stay so, and in order."""
        own = sorted({n for slot in windows for n in _whole_numbers(slot, self.base)})

        def standard(slot: Slot) -> Probe:
            value: Any = value_of(slot, self.base)
            items = [WINDOW * (1 + own.index(n)) for n in _whole_numbers(slot, self.base)]
            return setting(slot, repr(items[0] if type(value) is int else type(value)(items)))

        return sum_of(map(standard, windows))

    def _is_window(self, slot: Slot) -> bool:
        """Whether it is a size that the code lets a sequence exceed, and that then matters."""
        small = self._standard([slot])
        # A window that holds the whole sequence changes nothing, whatever the values are. One that
        # goes by that name may have a table of weights, and so change those.
        within = () if slot.role == Role.WINDOW else (Probe(), Probe(inputs=Inputs.LARGE))
        if not all(_agree(self._try(small | probe), self._try(probe)) for probe in within):
            return False
        longer = Probe(sizes=sizes.of_extent(self.base, 8 * WINDOW, 4 * WINDOW, 2 * WINDOW))
        crossed = self._try(small | longer)
        is_standard = {*_whole_numbers(slot, self.base)} == {WINDOW}
        return crossed.evaluates and (is_standard or not _agree(crossed, self._try(longer)))


def _agree(a: Trial, b: Trial) -> bool:
    pairs = zip(a.outputs, b.outputs, strict=False)
    return (
        a.evaluates
        and b.evaluates
        and all(x.shape == y.shape and x.allclose(y, 1e-4, 1e-6) for x, y in pairs)
    )
