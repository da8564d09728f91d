"""Writes one side of a comparison as source and a census.toml, for `census diff`."""

import inspect
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .capture.expressions import NoExpressionError, by_name, call_by_name
from .errors import CensusError
from .project import Project, is_own
from .snapshot import REBUILDING

_ENTRY = "census_side"


@dataclass(frozen=True)
class WrittenSide:
    # FILE:SYMBOL
    candidate: str
    # By copy, the user's file.
    origins: dict[Path, str]
    has_rounded_constants: bool


def write_side(
    side: Any,
    folder: Path,
    init: Mapping[str, object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> WrittenSide:
    if not callable(side):
        raise CensusError(
            f"a side must be a class, a function, a module or FILE:SYMBOL, not a {type(side).__name__}"
        )
    # What torch.compile has wrapped.
    side = vars(side).get("_modules", {}).get("_orig_mod", side) if _is_built(side) else side
    label = getattr(side, "__name__", type(side).__name__)
    project = Project(folder)
    try:
        call = _example_call(side, args, kwargs)
    except TypeError as error:
        raise CensusError(f"{label} doesn't take the example's arguments: {error}") from None
    try:
        module, symbol = _entry_point(side, list(call), project)
        snapshot = project.snapshot(takes_weights=True)
        passed = init.items() if isinstance(side, type) else ()
        lines = [_toml_line("init", name, {"python": snapshot.of(value)}) for name, value in passed]
        lines += (_toml_line("call", n, snapshot.argument(value)) for n, value in call.items())
    except NoExpressionError as error:
        raise CensusError(f"{label} can't be sent to the server, since it holds {error}") from None
    project.append(module, snapshot.import_lines())
    project.origins[project.path_of(_ENTRY)] = f"<{label}>"
    project.write()
    header = ["version = 1", "[[implementation]]", f"symbol = {_quoted(symbol)}"]
    (folder / "census.toml").write_text("\n".join([*header, *lines, ""]), encoding="utf-8")
    candidate = f"{project.path_of(module)}:{symbol}"
    return WrittenSide(candidate, project.origins, project.has_rounded_constants)


def _is_built(side: object) -> bool:
    return isinstance(side, torch.nn.Module)


def _example_call(
    side: Any, args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    if not (args or kwargs):
        return {}
    if isinstance(side, type) or _is_built(side):
        cls = side if isinstance(side, type) else type(side)
        return call_by_name(cls, "forward" if hasattr(cls, "forward") else "__call__", args, kwargs)
    try:
        return by_name(side, args, kwargs)
    except ValueError:
        # A function of torch's own has no signature.
        return {**{f"x{place or ''}": value for place, value in enumerate(args)}, **kwargs}


def _entry_point(side: Any, passed: list[str], project: Project) -> tuple[str, str]:
    """Its module and its symbol. Only the user's own classes and functions need no wrapper."""
    if is_own(side):
        return project.send(side)
    snapshot = project.snapshot(takes_weights=_is_built(side))
    if _is_built(side):
        name, state = type(side).__name__, snapshot.state_of(side)
        lines = [
            f"class {name}({snapshot.of(type(side))}):",
            "    def __init__(self):",
            f"        {snapshot.imported(REBUILDING, 'restored_module')}(self, {state})",
        ]
    elif isinstance(side, type):
        name = side.__name__
        lines = [f"class {name}({snapshot.of(side)}): pass"]
    else:
        name = "function"
        parameters, words = _forwarding(side, passed)
        lines = [f"wrapped = {snapshot.of(side)}", f"def {name}({parameters}):"]
        lines.append(f"    return wrapped({words})")
    project.append(_ENTRY, [*snapshot.import_lines(), *lines])
    return _ENTRY, name


def _forwarding(function: Any, passed: list[str]) -> tuple[str, str]:
    """A wrapper's parameters, and how it passes them on. What has a default keeps it."""
    try:
        known = inspect.signature(function).parameters
    except ValueError:
        names = passed or ["x"]
        by_position = [name for name in names if name.rstrip("0123456789") == "x"]
    else:
        required = (n for n, p in known.items() if p.default is p.empty and p.kind != p.VAR_KEYWORD)
        names = passed or list(required)
        places = zip(names, known.values(), strict=False)
        by_position = [n for n, p in places if n in (p.name, "*") and p.kind < p.KEYWORD_ONLY]
    words = ["*args" if n == "*" else n if n in by_position else f"{n}={n}" for n in names]
    return ", ".join("*args" if name == "*" else name for name in names), ", ".join(words)


def _toml_line(part: str, name: str, value: dict[str, Any]) -> str:
    return f"{part}.{_quoted(name)} = {_toml_value(value)}"


def _toml_value(value: dict[str, Any]) -> str:
    if array := value.get("array"):
        return f"{{ shape = {array['shape']}, dtype = {_quoted(array['dtype'])} }}"
    if "tuple" in value:
        return f"[{', '.join(map(_toml_value, value['tuple']['items']))}]"
    return f"{{ python = {_quoted(value['python'])} }}"


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's too."""
    return json.dumps(text, ensure_ascii=False)
