"""Notes how each module is constructed and called, as lines of JSON for client/capture.

A line is written as soon as its call has returned, so nothing is lost when a process is killed.
"""

import copy
import functools
import inspect
import json
import os
import re
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from .expressions import NoExpressionError, call_by_name, home_of
from .outlines import Outlines, resolve

Json = dict[str, Any]

# Later calls of an instance seldom show anything new, and then cost next to nothing.
_WATCHED_CALLS = 16
# The server's limit.
_MAX_EXPRESSION_BYTES = 16 * 1024
_NUMBER = re.compile(r"\b(?:\d+\.\d+|[1-9]\d*)(?:e[-+]?\d+)?\b")


@dataclass
class _Passed:
    # By name, each a Value of arguments.proto.
    values: dict[str, Json] = field(default_factory=dict)
    # By name, why there is no value.
    lacking: dict[str, str] = field(default_factory=dict)


@dataclass
class _Instance:
    # None if it was never constructed, as one from a pickle.
    init: _Passed | None
    is_copy: bool = False
    calls: int = 0


class Recorder:
    def __init__(self, root: Path, records: Path) -> None:
        self._root, self._records = root, records
        # By id, and not as an attribute, which would end up in the user's checkpoints.
        self._instances: dict[int, _Instance] = {}
        self._written: set[tuple[type, str]] = set()
        # The classes and functions that these names are from.
        self._searched: set[object] = set()
        self._names_read: set[str] = set()

    def note_construction(self, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        self._track(module, _Instance(self._passed(type(module), "__init__", args, kwargs)))

    def note_copy(self, module: torch.nn.Module, original: object) -> None:
        known = self._instances.get(id(original))
        self._track(module, _Instance(known.init if known else None, is_copy=True))

    def note_restoration(self, module: torch.nn.Module) -> None:
        known = self._instances.get(id(module))
        if known and not known.is_copy:
            known.init = None

    def describe_call(self, module: torch.nn.Module, args: Any, kwargs: Any) -> Json | None:
        """The line to write if the call returns, unless there is nothing to say."""
        known = self._instances.get(id(module))
        cls: type = type(module)
        if known is None or known.calls >= _WATCHED_CALLS:
            return None
        known.calls += 1
        if cls.__module__.partition(".")[0] == "torch":
            return None
        line: Json = {"file": _file_of(cls), "symbol": cls.__name__}
        if not self._is_own(cls):
            return line
        if not _is_top_level(cls):
            return line | {"obstacle": "it is not defined at the top level of its file"}
        init, call = known.init or _Passed(), self._passed(cls, "forward", args, kwargs)
        if call is None:
            return None
        arguments = {"init": _listed(init, cls), "call": _listed(call, cls)}
        lacking = [*init.lacking.items(), *call.lacking.items()]
        left_to_fit = [f"{name}, which holds {what}" for name, what in lacking]
        if known.init is None:
            left_to_fit.append("the constructor's arguments, which were not seen")
        variant = _NUMBER.sub("1", json.dumps([arguments, left_to_fit]))
        return line | {"arguments": arguments, "left_to_fit": left_to_fit, "variant": variant}

    def write(self, cls: type, line: Json) -> None:
        key = (cls, line.get("variant", ""))
        # A process may outlive the command, and with it the folder.
        if key not in self._written and self._records.exists():
            self._written.add(key)
            with (self._records / f"{os.getpid():010}").open("a") as file:
                file.write(json.dumps(line) + "\n")

    def _track(self, module: torch.nn.Module, instance: _Instance) -> None:
        self._instances[id(module)] = instance
        weakref.finalize(module, self._instances.pop, id(module), None)

    def _is_own(self, definition: object) -> bool:
        file = Path(_file_of(definition))
        return file.is_relative_to(self._root) and "site-packages" not in file.parts

    def _passed(self, cls: type, method: str, args: Any, kwargs: Any) -> _Passed | None:
        """None if the method doesn't take these arguments."""
        try:
            named = call_by_name(cls, method, args, kwargs)
        except (TypeError, ValueError):
            return None
        passed, outlines = _Passed(), Outlines(self._construction_of, self._is_read)
        for name, value in named.items():
            try:
                is_call = method == "forward"
                written = outlines.argument(value) if is_call else {"python": outlines.of(value)}
                if len(json.dumps(written)) > _MAX_EXPRESSION_BYTES:
                    raise NoExpressionError("too much to write down")
                passed.values[name] = _outside_autocast(written)
            except NoExpressionError as error:
                passed.lacking[name] = str(error)
            except Exception as error:
                # The user's objects may raise anything, and the command must go on.
                passed.lacking[name] = f"an object that raised {type(error).__name__}"
        return passed

    def _construction_of(self, module: torch.nn.Module) -> str:
        known, cls = self._instances.get(id(module)), type(module)
        if not (known and known.init) or known.init.lacking:
            raise NoExpressionError(f"a {cls.__name__} that can't be built again")
        texts = {name: value["python"] for name, value in known.init.values.items()}
        # What precedes *args goes by position.
        count = list(texts).index("*") + 1 if "*" in texts else 0
        words = (
            f"*{text}" if name == "*" else text if place < count else f"{name}={text}"
            for place, (name, text) in enumerate(texts.items())
        )
        return f"{Outlines(self._construction_of, self._is_read).of(cls)}({', '.join(words)})"

    def _is_read(self, name: str) -> bool:
        if name not in self._names_read:
            for cls in set(_subclasses(torch.nn.Module)) - self._searched:
                self._searched.add(cls)
                methods = vars(cls).values() if self._is_own(cls) else ()
                for method in methods:
                    self._note_names(getattr(method, "fget", method))
        return name in self._names_read

    def _note_names(self, function: Any) -> None:
        """Those in its code, and in that of the user's functions that it names."""
        function = inspect.unwrap(function) if inspect.isfunction(function) else None
        if not inspect.isfunction(function) or function in self._searched:
            return
        self._searched.add(function)
        for name in _names_in(function.__code__) if self._is_own(function) else ():
            self._names_read.add(name)
            self._note_names(function.__globals__.get(name))


def _listed(passed: _Passed, cls: type) -> list[Json]:
    def resolved(value: Json) -> Json:
        if "tuple" in value:
            return {"tuple": {"items": list(map(resolved, value["tuple"]["items"]))}}
        if "python" in value:
            return {"python": resolve(value["python"], vars(sys.modules[cls.__module__]))}
        return value

    return [{"name": name, "value": resolved(value)} for name, value in passed.values.items()]


def _outside_autocast(value: Json) -> Json:
    """Under autocast, arrays of half precision meet float32 weights, as they can't elsewhere."""
    for item in value.get("tuple", {}).get("items", []):
        _outside_autocast(item)
    is_half = value.get("array", {}).get("dtype") in ("float16", "bfloat16")
    if is_half and torch._C._is_any_autocast_enabled():
        value["array"]["dtype"] = "float32"
    return value


@functools.cache
def _file_of(definition: object) -> str:
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    return os.path.realpath(file) if file else ""


@functools.cache
def _is_top_level(cls: type) -> bool:
    header = rb"(?m)^\W*class +%b\b" % re.escape(cls.__name__.encode())
    file = Path(_file_of(cls))
    is_named = home_of(cls) and cls.__qualname__ == cls.__name__
    return bool(is_named and file.is_file() and re.search(header, file.read_bytes()))


def _subclasses(cls: type) -> Iterator[type]:
    for subclass in type.__subclasses__(cls):
        yield subclass
        yield from _subclasses(subclass)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str):
            yield constant


def start() -> None:
    """Watches every nn.Module from now on."""
    if "CENSUS_CAPTURE_RECORDS" not in os.environ:
        return
    recorder = Recorder(*(Path(os.environ[f"CENSUS_CAPTURE_{n}"]) for n in ("ROOT", "RECORDS")))
    base: Any = torch.nn.Module
    call, set_state = base.__call__, base.__setstate__

    # Unlike __init__, this sees only the outermost call, and no class has to be wrapped for it.
    def new(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        inherited: Any = super(base, cls).__new__
        module = inherited(cls) if inherited is object.__new__ else inherited(cls, *args, **kwargs)
        copier = sys._getframe(1).f_back
        if copier and copier.f_globals is vars(copy) and "x" in copier.f_locals:
            recorder.note_copy(module, copier.f_locals["x"])
        elif cls.__new__ is new or args or kwargs:
            recorder.note_construction(module, args, kwargs)
        else:
            # A __new__ of the class's own has kept the arguments from this one.
            recorder.note_copy(module, None)
        return module

    def restore(module: torch.nn.Module, state: object) -> None:
        recorder.note_restoration(module)
        set_state(module, state)

    @functools.wraps(call)
    def watched_call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        line = recorder.describe_call(module, args, kwargs)
        returned = call(module, *args, **kwargs)
        if line:
            recorder.write(type(module), line)
        return returned

    base.__new__, base.__setstate__, base.__call__ = staticmethod(new), restore, watched_call
