"""Chooses the method by which to call a module that has no `forward`."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from census_worker.signatures import parse

_COMPUTES = re.compile(r"\b(torch|F)\.\w+\(|\bself\.\w+\(")
_UPKEEP = re.compile(r"_|.*(load|save|init|state_dict|param|optimi[sz]|build|make|create)")


def other_entry(cls: object) -> str:
    """Its name. Empty if the module can be called, or has no method that computes."""
    if not (isinstance(cls, type) and issubclass(cls, torch.nn.Module)):
        return ""
    if cls.forward is not torch.nn.Module.forward or cls.__call__ is not torch.nn.Module.__call__:
        return ""
    methods = dict(_methods_of(cls))
    everything = "".join(source for _, source in methods.values())
    if re.search(r"self\.forward *=", everything):
        return ""
    entries = [name for name, parsed in methods.items() if _may_be_an_entry(*parsed)]
    # One that another method calls is a step on the way.
    entries.sort(key=lambda name: ("forward" not in name, f"self.{name}(" in everything))
    return next(iter(entries), "")


def _methods_of(cls: type) -> Iterator[tuple[str, tuple[ast.FunctionDef, str]]]:
    own: dict[str, Callable[..., Any]] = {}
    for base in cls.__mro__:
        for name, value in vars(base).items() if base.__module__.startswith("submitted_") else ():
            own.setdefault(name, value)
    for name, value in own.items():
        if inspect.isfunction(value) and (parsed := parse(inspect.unwrap(value))):
            yield name, parsed


def _may_be_an_entry(method: ast.FunctionDef, source: str) -> bool:
    takes_something = len(method.args.args) - len(method.args.defaults) > 1
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(method))
    computes = bool(_COMPUTES.search(source)) and not _UPKEEP.match(method.name)
    return takes_something and returns and computes
