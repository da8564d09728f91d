"""Runs inside a copy of the worker, and notes each call that a run makes, for floor.py to repeat.

Jobs can't open the file, so it is mapped before they are forked. It holds its length, and then a line
of JSON for each implementation, each construction, each call that returned and each backward pass.
"""

import functools
import json
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from census_worker.arguments import DEFAULT
from census_worker.findings.demonstrations.layer import Layer
from census_worker.source import SourceSubject
from census_worker.target import Target

LENGTH_BYTES = 8
_MOST_BYTES = 1 << 28


def start(folder: Path) -> None:
    with (folder / str(os.getpid())).open("w+b") as file:
        file.truncate(_MOST_BYTES)
        notes = mmap.mmap(file.fileno(), 0)
    is_fitting = False

    def note(kind: str, detail: object = None) -> None:
        if not is_fitting:
            line = json.dumps([kind, detail]).encode() + b"\n"
            end = int.from_bytes(notes[:LENGTH_BYTES]) + len(line)
            notes[LENGTH_BYTES + end - len(line) : LENGTH_BYTES + end] = line
            notes[:LENGTH_BYTES] = end.to_bytes(LENGTH_BYTES)

    def loaded(_: object, implementation: Any, *rest: object) -> None:
        nonlocal is_fitting
        is_fitting = False
        note("implementation", [implementation["path"], implementation["symbol"]])

    def fitting(subject: SourceSubject, fit: Any = SourceSubject.fit) -> Any:
        nonlocal is_fitting
        is_fitting = True
        return fit(subject)

    def constructed(_: object, values: object, arguments: Any, *rest: object) -> None:
        given = (item for item in arguments.init.items() if item[1].origin != DEFAULT)
        note("construction", {name: getattr(item.value, "text", "None") for name, item in given})

    def called(
        _: object, instance: object, values: dict[str, Any], *rest: object, **__: object
    ) -> None:
        if not is_fitting:
            with torch._C.DisableTorchFunction():
                texts = {name: _text_of(value) for name, value in values.items()}
            note("call", [texts, getattr(instance, "training", False)])

    SourceSubject.fit = fitting  # type: ignore[method-assign,assignment]
    _after(SourceSubject, "__init__", loaded)
    _after(Target, "construct", constructed)
    _after(Layer, "build", lambda layer, *_, **__: note("construction", layer.init))
    _after(Target, "invoke", called)
    _after(Layer, "call_in_place", called)
    _after(torch.autograd, "_engine_run_backward", lambda *_, **__: note("backward"))


def _after(owner: object, name: str, notice: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def noticed(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        notice(*args, **kwargs)
        return result

    setattr(owner, name, noticed)


def _text_of(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"array({tuple(value.shape)}, {value.dtype})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text_of, value))}]"
    return repr(value)
