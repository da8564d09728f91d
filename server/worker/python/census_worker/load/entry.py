"""Chooses the method by which to call a module that has no `forward`."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from census_worker.signatures import parse

# By name, the tree and the source of each.
type _Methods = dict[str, tuple[ast.FunctionDef, str]]

_CALLS_TORCH = re.compile(r"\b(torch|F)\.\w+\(")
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
    entries = [name for name, parsed in methods.items() if _may_be_an_entry(parsed[0])]
    entries = [name for name in entries if _computes(cls, name, methods)]
    # One that another method calls is a step on the way.
    entries.sort(key=lambda name: ("forward" not in name, f"self.{name}(" in everything, name))
    return next(iter(entries), "")


def _methods_of(cls: type) -> Iterator[tuple[str, tuple[ast.FunctionDef, str]]]:
    own: dict[str, Callable[..., Any]] = {}
    for base in cls.__mro__:
        for name, value in vars(base).items() if base.__module__.startswith("submitted_") else ():
            own.setdefault(name, value)
    for name, value in own.items():
        if inspect.isfunction(value) and (parsed := parse(inspect.unwrap(value))):
            yield name, parsed


def _computes(cls: type, name: str, methods: _Methods) -> bool:
    """It calls torch, a layer, or another of these methods that does."""
    source, others = methods[name][1], {n: m for n, m in methods.items() if n != name}
    return bool(_CALLS_TORCH.search(source)) or any(
        _computes(cls, callee, others) if callee in others else not hasattr(cls, callee)
        for callee in re.findall(r"\bself\.(\w+)\(", source)
    )


def _may_be_an_entry(method: ast.FunctionDef) -> bool:
    takes_something = len(method.args.args) - len(method.args.defaults) > 1
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(method))
    return takes_something and returns and not _UPKEEP.match(method.name)
