"""The sets of arguments that the search moves through."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from census_worker.arguments import (
    DECLARED,
    FITTED,
    Argument,
    Arguments,
    Array,
    Python,
    Value,
    at,
    describe,
)
from census_worker.fit.analysis import Analysis
from census_worker.fit.array_options import main_array
from census_worker.fit.attempt import Attempt
from census_worker.fit.layouts import Layout
from census_worker.fit.options import Configured, Option, options_for
from census_worker.fit.roles import ArrayRole
from census_worker.fit.sketch import Sketch
from census_worker.fit.slot import REQUIRED, Slot
from census_worker.fit.slots import Slots
from census_worker.fit.suggestions import (
    of_another_kind,
    of_another_mode,
    of_another_size,
    of_another_word,
)
from census_worker.fit.usage import Changes, Path

# A slot's first options are likelier than a number from an error, and its later ones are not.
_BEFORE_SUGGESTIONS = 12
_SHORT_NAME = 3  # Names as short as `dim` or `x` turn up in errors that aren't about them.


def _in_turn[T](sequences: Iterable[Iterable[T]]) -> Iterator[T]:
    for turn in itertools.zip_longest(*sequences):
        yield from filter(None, turn)


@dataclass(frozen=True)
class Point:
    layout: Layout
    changes: Changes = frozenset()
    # Mending has found its arrays, whose shapes may have little to do with the layout's.
    is_mended: bool = False

    def choice(self, path: Path) -> int:
        return dict(self.changes).get(path, 0)

    def choosing(self, path: Path, index: int) -> "Point":
        others = {change for change in self.changes if change[0] != path}
        return replace(self, changes=frozenset(others | ({(path, index)} if index else set())))

    def constructed_at(self, layout: Layout) -> "Point":
        """With the same choices for the constructor, and the likeliest for the call."""
        return Point(layout, frozenset(c for c in self.changes if c[0][0] == "init"))


class Space:
    def __init__(self, slots: Slots, analysis: Analysis) -> None:
        self._slots, self._analysis = slots, analysis
        self._options: dict[tuple[int, int, Layout], tuple[Slot, list[Option]]] = {}

    def arguments(self, point: Point) -> Arguments:
        def chosen(slots: dict[str, Slot]) -> dict[str, Argument]:
            values = ((slot, self._value(slot, point)) for slot in slots.values())
            return {
                slot.name: Argument(value, DECLARED if slot.declared else FITTED)
                for slot, value in values
                if value
            }

        unsized = Arguments(chosen(self._slots.init), chosen(self._slots.call))
        return unsized.resized(point.layout.sizes)

    def sketch(self, point: Point) -> Sketch:
        return Sketch.of(self.arguments(point), point.layout, point.changes)

    def point_of(self, sketch: Sketch) -> Point:
        """What mending has changed becomes an option of its slot."""
        point = Point(sketch.layout, sketch.origin, is_mended=True)
        had, wanted = self.arguments(point), sketch.arguments
        parts = (self._slots.init, had.init, wanted.init), (self._slots.call, had.call, wanted.call)
        for slots, *both in parts:
            for name, slot in slots.items():
                old, new = (part[name].value if name in part else None for part in both)
                if new != old and not slot.declared:
                    point = self.with_value(point, slot, new)
        return point

    def in_use(self, point: Point, slots: Iterable[Slot]) -> Iterator[Slot]:
        """With the fields of each config as it is made at this point, and not of its other ways."""
        for slot in slots:
            yield slot
            if isinstance(option := self.option(slot, point), Configured):
                yield from self.in_use(point, slot.fields[option.constructor].values())

    def changed(self, point: Point, other: Point) -> Slot | None:
        """The first slot in which they differ."""
        paths = {path for path, _ in point.changes ^ other.changes}
        return next((slot for slot in self._slots.walk() if slot.path in paths), None)

    def suspects(self, failed: Attempt) -> list[Slot]:
        """The slots that the failing lines depend on, innermost line first."""
        lines = [self._analysis.suspects.get(place, set()) for place in failed.trace]
        slots = [slot for slot in self._slots.walk() if not slot.declared]
        named = [
            slot for slot in slots if re.search(rf"\b{re.escape(slot.name)}\b", failed.message)
        ]
        blamed = [slot for line in lines for slot in slots if slot.path in line]
        within = [slot for line in lines for slot in slots if slot.path[:-1] in line]
        found = [*(slot for slot in named if len(slot.name) > _SHORT_NAME), *blamed, *within]
        usable = (slot for slot in found if failed.reached or slot.path[0] == "init")
        return list({id(slot): slot for slot in usable}.values())

    def neighbours(self, point: Point, failed: Attempt) -> Iterator[Point]:
        """The points that differ in one slot: first the suspects, each in turn, then the rest."""
        suspects = self.suspects(failed)
        others = [
            slot
            for slot in self._slots.walk()
            if not slot.declared and (failed.reached or slot.path[0] == "init")
            if not any(slot is suspect for suspect in suspects)
        ]
        # An unset option is only to blame for an error about None.
        about_none = bool(
            re.search(r"None|^$|must|specif|requir|provid|not associated", failed.message)
        )

        def is_unset(slot: Slot) -> bool:
            return slot.default is None and self.option(slot, point) is None

        # A config has dozens, and the failing line may have the one that it lacks by another name.
        on_line = set(re.findall(r"\w+", failed.line))
        unset = sorted(filter(is_unset, suspects), key=lambda slot: on_line.isdisjoint(slot.names))
        is_set = [slot for slot in suspects if not is_unset(slot)]
        # Shrinking the input until a wrong mask broadcasts would run too, so masks go first.
        shaped_after = [s for s in is_set if s.array_role in (ArrayRole.MASK, ArrayRole.ROTARY)]
        groups = [unset, is_set] if about_none else [is_set]
        groups.append([slot for slot in others if slot.default is not None or about_none])
        groups.append([slot for slot in unset if not about_none and not slot.is_array])
        listed = [_in_turn(self._alternatives(slot, point) for slot in group) for group in groups]
        suggested = _in_turn(self._of_another_size(slot, point, failed) for slot in is_set)
        # The main array's dtype is the layout's to choose, until little else is left.
        main = main_array(self._slots)
        kinds = (self._of_another_kind(slot, point, failed) for slot in is_set if slot is not main)
        converted = _in_turn(kinds)
        of_main = (self._of_another_kind(slot, point, failed) for slot in is_set if slot is main)
        likely = itertools.chain(*listed[:-2])
        first = _in_turn(self._alternatives(slot, point) for slot in shaped_after)
        yield from itertools.islice(first, _BEFORE_SUGGESTIONS)
        yield from itertools.islice(_in_turn([converted, likely]), _BEFORE_SUGGESTIONS)
        yield from _in_turn([*of_main, suggested, converted, likely])
        yield from itertools.chain(*listed[-2:])

    def _of_another_kind(self, slot: Slot, point: Point, failed: Attempt) -> Iterator[Point]:
        option = self.option(slot, point)
        given = Python("") if isinstance(option, Configured) else option
        if not (slot.is_array or isinstance(option, Configured)):
            text = getattr(at(given, point.layout.sizes), "text", "") if given else ""
            # A default that a library refuses is a fault, which another mode would hide.
            words = of_another_word(text or describe(slot.default), failed) if failed.words else ()
            for word in (*words, *of_another_mode(text, failed)):
                yield self.with_value(point, slot, word)
        for value in of_another_kind(slot, given, failed) if given else ():
            yield self.with_value(point, slot, value)

    def _of_another_size(self, slot: Slot, point: Point, failed: Attempt) -> Iterator[Point]:
        option = self.option(slot, point)
        if isinstance(option, Array | Python) and slot is not main_array(self._slots):
            for value in of_another_size(slot, option, failed, point.layout.sizes):
                yield self.with_value(point, slot, value)

    def with_value(self, point: Point, slot: Slot, value: Value | None) -> Point:
        if value not in self._options_of(slot, point.layout):
            slot.learned.append(value)
        return point.choosing(slot.path, self._options_of(slot, point.layout).index(value))

    def _alternatives(self, slot: Slot, point: Point) -> Iterator[Point]:
        current = point.choice(slot.path)
        for index in range(len(self._options_of(slot, point.layout)) - len(slot.learned)):
            if index != current:
                yield point.choosing(slot.path, index)

    def _options_of(self, slot: Slot, layout: Layout) -> list[Option]:
        key = id(slot), len(slot.usage.members) + len(slot.fields), layout
        if key not in self._options:
            self._options[key] = slot, options_for(slot, self._slots, layout)
        return [*self._options[key][1], *slot.learned]

    def option(self, slot: Slot, point: Point) -> Option:
        options = self._options_of(slot, point.layout)
        return options[min(point.choice(slot.path), len(options) - 1)]

    def _value(self, slot: Slot, point: Point) -> Value | None:
        if slot.declared and not slot.fields:
            return self._with_rule(slot, slot.declared, point.layout)
        option = self.option(slot, point)
        if not isinstance(option, Configured):
            return option
        values = ((f.name, self._value(f, point)) for f in slot.fields[option.constructor].values())
        fields = (f"{name}={v.rule or v.text}" for name, v in values if isinstance(v, Python))
        config = f"{option.constructor}({', '.join(fields)})"
        return Python("", f"[{config}]" if option.in_a_list else config)

    def _with_rule(self, slot: Slot, declared: Value, layout: Layout) -> Value:
        """A declared value that the fit would have chosen too follows the sizes as that one does."""
        likeliest = options_for(replace(slot, default=REQUIRED), self._slots, layout)
        if slot.is_array:
            likeliest = self._options_of(slot, layout)
        for option in likeliest[: None if slot.is_array else 1]:
            if option is None or isinstance(option, Configured):
                continue
            match at(option, layout.sizes), declared:
                case Python(text=text), Python() if text == declared.text:
                    return option
                case Array(shape=shape, rule=rule), Array() if shape == declared.shape:
                    return replace(declared, rule=rule)
        return declared
