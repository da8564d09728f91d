"""Turns a planned probe into the calls that it stands for. Nothing here runs submitted code."""

from collections.abc import Mapping
from dataclasses import replace

from census_worker.arguments import (
    DEFAULT,
    FITTED,
    Argument,
    Arguments,
    Python,
    Sizes,
    arrays_in,
    at,
)
from census_worker.captured.numbers import Number, changed_value
from census_worker.comparison import rates
from census_worker.comparison.configs import with_field
from census_worker.comparison.probes import Call, Probe
from census_worker.host import Json
from census_worker.variations import AXIS, at_sizes, stretch

# A size named "every8" is each axis and passed number that is 8 in the base.
EVERY = "every"


def realise(probe: Json, base: Json, renamed: Mapping[str, str]) -> list[Json]:
    """One Invocation for each call. `base` already has this side's names."""
    arguments = Arguments.from_json(base)
    try:
        calls = invocations(Probe.from_json(probe), arguments, renamed)
    except (NameError, ArithmeticError, SyntaxError, LookupError) as error:
        # Like any other mistake in the arguments, it shows when they are evaluated.
        raising = f"(_ for _ in ()).throw(ValueError({f'the probe does not apply: {error}'!r}))"
        calls = [("", replace(arguments, call={"*": Argument(Python(raising), FITTED)}))]
    return [{"method": method, "arguments": arguments.to_json()} for method, arguments in calls]


def invocations(
    probe: Probe, base: Arguments, renamed: Mapping[str, str] | None = None
) -> list[tuple[str, Arguments]]:
    def own_name(part: str, name: str) -> str:
        argument, dot, field = name.partition(".")
        found = (renamed or {}).get(f"{part}.{argument}", argument)
        return found.removeprefix(f"{part}.") + dot + field

    def overridden(
        part: str, values: dict[str, Argument], changes: dict[str, Argument], sizes: Sizes
    ) -> dict[str, Argument]:
        values = dict(values)
        for name, item in changes.items():
            _override(values, own_name(part, name), item, sizes)
        return values

    sized = _resized(base, probe.sizes)
    changes = dict(probe.init)
    if rate := changes.pop(rates.EVERY_RATE, None):
        changes |= dict.fromkeys(rates.names_in(sized), rate)
    init = overridden("init", sized.init, changes, sized.sizes)
    found = []
    for call in probe.calls or (Call(),):
        own = _resized(sized, call.sizes)
        values = {} if call.method else own.call
        values = overridden(call.method or "call", values, call.arguments, own.sizes)
        found.append((call.method, Arguments(init, values, own.sizes)))
    return found


def _resized(arguments: Arguments, sizes: Sizes) -> Arguments:
    if named := {name: size for name, size in sizes.items() if not name.startswith((AXIS, EVERY))}:
        arguments = at_sizes(arguments, named)
    for name, size in sorted(sizes.items()):
        if name.startswith(AXIS) and any(arrays_in(arguments.call)):
            stretched = stretch(arguments, int(name.removeprefix(AXIS)), size)
            arguments = replace(stretched, init=arguments.resized(stretched.sizes).init)
        elif name.startswith(EVERY):
            arguments = _with_every(arguments, int(name.removeprefix(EVERY)), size)
    return arguments


def _with_every(arguments: Arguments, old: int, new: int) -> Arguments:
    def change(number: Number) -> int:
        return new if number.value == old else number.value

    def of_part(part: dict[str, Argument]) -> dict[str, Argument]:
        passed = {name: item for name, item in part.items() if item.origin != DEFAULT}
        values = {name: changed_value(a.value, name, change, int) for name, a in passed.items()}
        return part | {name: replace(part[name], value=value) for name, value in values.items()}

    return replace(arguments, init=of_part(arguments.init), call=of_part(arguments.call))


def _override(values: dict[str, Argument], name: str, item: Argument, sizes: Sizes) -> None:
    argument, _, field = name.partition(".")
    old = values.get(argument)
    if not field:
        default = old.default if old else ""
        value = Python(default) if item.origin == DEFAULT and default else at(item.value, sizes)
        values[name] = Argument(value, item.origin, default)
    elif old and isinstance(old.value, Python) and isinstance(item.value, Python):
        text = None if item.origin == DEFAULT else item.value.rule or item.value.text
        rule = with_field(old.value.rule or old.value.text, field, text)
        values[argument] = replace(old, value=at(Python(rule, rule), sizes))
