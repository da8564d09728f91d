"""Switches the mode of a module whose `train` or `eval` is a routine, such as a training loop."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch

_NO_MODE = re.compile(r"(?i).*(data|loader|epoch|batch|input|optim|config|step).*|x|args|opt")


def keep_switches(cls: object, report: Callable[[str], None]) -> None:
    """Each routine stays, for a call that passes it more than a mode."""
    is_a_module = isinstance(cls, type) and issubclass(cls, torch.nn.Module)
    for name in ("train", "eval") if is_a_module else ():
        method = vars(cls).get(name)
        if inspect.isfunction(method) and _needs_more_than_a_mode(name, method):
            setattr(cls, name, _or_switch(name, method, report))


def _needs_more_than_a_mode(name: str, method: Callable[..., Any]) -> bool:
    """One that needs nothing, or calls `super`, may be a switch whose own effect must show."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    required = [p.name for p in named if p.default is p.empty]
    if required and "super" in method.__code__.co_names:
        return False
    if name == "train" and len(required) == 1:
        return bool(_NO_MODE.fullmatch(required[0]))
    return bool(required)


def _or_switch(
    name: str, routine: Callable[..., Any], report: Callable[[str], None]
) -> Callable[..., Any]:
    @functools.wraps(routine)
    def method(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        if kwargs or args[1:] or not all(isinstance(mode, bool) for mode in args):
            return routine(module, *args, **kwargs)
        report(f"set the mode with torch's `{name}`, since the code's own needs more than a mode")
        return getattr(torch.nn.Module, name)(module, *args)

    return method
