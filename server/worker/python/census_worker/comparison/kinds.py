"""The probes that pass an argument of another type or rank, where the code tests for that."""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import Array, Tuple, Value, arrays_in
from census_worker.comparison.arrays import rules_of_axes, shape_of
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe, fitted
from census_worker.comparison.sizes import with_grid
from census_worker.comparison.statements import word_of
from census_worker.comparison.survey import rule_of, setting, value_of
from census_worker.fit.slot import Slot

_ASKS_FOR_RANK = {"ndim", "dim", "ndimension", "shape"}
_NUMBER_OR_PAIR = re.compile(r"Union\[int, |\bint \| [Tt]uple|_2_t\b")
_OF_TYPE = {
    "int": ["3", "1"],
    "float": ["0.3", "2.0"],
    "bool": ["True", "False"],
    "Tensor": ["torch.tensor(0.3)", "torch.tensor(3)", "torch.linspace(0.5, 1.5, batch)"],
    "Module": ["nn.Tanh()"],
    "dict": ["{}"],
    "callable": ["lambda *_, **__: 0.3", "torch.tanh"],
}


def plan_kinds(draft: Draft, is_second: bool) -> None:
    """Only those that reach more, since code may take another kind by accident."""
    slots = {name: slot for slot in draft.survey.slots.walk() for name in slot.names}
    # The parameter of that name goes before one that is only passed as it.
    slots |= {slot.name: slot for slot in draft.survey.slots.walk()}
    ways = {s.parent for s in draft.unreached() if s.parent and s.parent.is_among(draft.lines)}
    tests = [statement for statement in draft.survey.statements if statement in ways]
    for statement in sorted(tests, key=lambda s: draft.focus.distance(s.words)):
        for name, kind in dict.fromkeys(k for node in statement.nodes for k in _tested(node)):
            if slot := slots.get(name):
                title = f"{slot.name} of another {'rank' if kind == 'rank' else 'type'}"
                for value in _values(draft, slot, kind):
                    if draft.reaches_more(probe := setting(slot, fitted(value), title)):
                        draft.keep(probe)
    _plan_single_numbers(draft)
    _plan_pyramids(draft)
    if is_second:
        _plan_classes(draft)


def _plan_pyramids(draft: Draft) -> None:
    """The images of a list may each be smaller than the one before."""
    for name, item in draft.base.call.items():
        first, *later = item.value.items if isinstance(item.value, Tuple) else [None]
        if isinstance(first, Array) and "rows" in first.rule and later == [first] * len(later):
            levels = (
                replace(first, rule=re.sub(r"\b(rows|columns)\b", rf"(\1 // {2**n})", first.rule))
                for n in range(len(later) + 1)
            )
            call = Call(arguments={name: fitted(Tuple(tuple(levels)))})
            draft.keep_first([Probe(f"{name} at falling sizes", calls=(call,))])


def _plan_classes(draft: Draft) -> None:
    """Only the second side may name one, since the first can't know which the other has."""
    options = draft.survey.slots.init.values()
    slots = {name: s for s in options if callable(value_of(s, draft.base)) for name in s.names}
    # The other version may not have loaded a class that only a new test names.
    kept = (s for s in draft.survey.statements if s.key in draft.focus.known)
    nodes = (node for s in kept if s.words & slots.keys() for node in s.nodes)
    for name, other in dict.fromkeys(pair for node in nodes for pair in _classes_tested(node)):
        if name in slots and callable(draft.survey.target.namespace.get(other)):
            probe = setting(slots[name], other)
            if not draft.keep_first([probe]):
                draft.spare.append(probe)


def _plan_single_numbers(draft: Draft) -> None:
    """Where a pair may be one number, a library's helper often makes the test."""
    rows = draft.base.sizes.get("rows", 0)
    for slot in draft.nearest_first(draft.survey.settings()):
        value = value_of(slot, draft.base)
        if isinstance(value, tuple | list) and value and _NUMBER_OR_PAIR.search(slot.annotation):
            single = setting(slot, repr(value[0]))
            square = replace(single, sizes=with_grid(draft.base, rows, rows) if rows else {})
            # It may do just what its pair does, and so be no news here.
            if probe := next(filter(draft.works, (single, square)), None):
                draft.keep(probe)


def _tested(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The name that it tests, and each type that it asks for, or "rank"."""
    match node:
        case ast.Call(func=ast.Name(id="isinstance"), args=[subject, types]):
            yield from ((word_of(subject), word_of(n)) for n in ast.walk(types) if word_of(n))
        case ast.Call(func=function, args=[subject]) if word_of(function) == "callable":
            yield word_of(subject), "callable"
        case ast.Call(func=function, args=[subject]) if word_of(function) == "is_tensor":
            yield word_of(subject), "Tensor"
        case ast.Compare(left=ast.Call(args=[], func=left) | ast.Call(args=[left]) | left):
            if isinstance(left, ast.Attribute) and left.attr in _ASKS_FOR_RANK:
                yield word_of(left.value), "rank"


def _classes_tested(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The name that it tests, and each class or function that it asks whether that is."""
    match node:
        case (
            ast.Call(func=ast.Name(id="issubclass"), args=[subject, others])
            | ast.Compare(left=subject, comparators=[others])
        ):
            names = (n for n in getattr(others, "elts", [others]) if isinstance(n, ast.Name))
            yield from ((word_of(subject), name.id) for name in names)


def _values(draft: Draft, slot: Slot, kind: str) -> Iterator[Value | str]:
    passed = draft.base.call.get(slot.name) if slot.path[0] == "call" else None
    is_sequence = kind in ("tuple", "list", "Tuple", "List", "Sequence", "Iterable")
    if passed and isinstance(array := passed.value, Array):
        if kind == "rank":
            yield from _at_other_ranks(array)
        elif is_sequence:
            # Two items make a tuple, and three a list.
            yield from (Tuple((array,) * 2), Tuple((array,) * 3))
        elif kind == "Tensor":
            yield from ("3", "0.3")
        return
    if passed and isinstance(passed.value, Tuple) and kind == "Tensor":
        # One array in place of several, or all of them side by side.
        for array in itertools.islice(arrays_in(passed.value), 1):
            joined = array.rule.replace("width", f"{len(passed.value.items)} * width")
            yield from (array, replace(array, rule=joined))
        return
    value, rule = value_of(slot, draft.base), rule_of(slot, draft.base)
    if is_sequence and isinstance(value, int | float | str | None):
        item = rule or repr(3 if value is None else value)
        for items in (", ".join([item] * count) for count in (2, 3, 4)):
            yield f"[{items}]" if kind.lower() == "list" else f"({items})"
    elif isinstance(value, tuple | list) and value:
        yield repr(value[0])
    elif kind in _OF_TYPE:
        yield from _OF_TYPE[kind]
        # For the other side of the test.
        if type(value).__name__ == kind:
            yield f"({rule or repr(value)},) * 2"


def _at_other_ranks(array: Array) -> Iterator[Array]:
    first, *rest = rules_of_axes(array) or ["1"]
    shapes = (
        [first, *rest[1:]],
        [first, *rest[:-1]],
        rest,
        [first, "2", *rest],
        [first, *rest, "2"],
        [first, *rest[-1:], "rows", "columns"],
    )
    return (replace(array, rule=rule) for rule in dict.fromkeys(map(shape_of, shapes)))
