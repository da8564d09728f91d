"""Switches the mode of a module whose `train` or `eval` is a routine of its own, such as a training loop."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch

_NO_MODE = re.compile(r"(?i).*(data|loader|epoch|batch|input|optim|config|step).*|x|args|opt")


def keep_switches(cls: object, report: Callable[[str], None]) -> None:
    """Each routine stays, for a call that passes it more than a mode."""
    if not (isinstance(cls, type) and issubclass(cls, torch.nn.Module)):
        return
    train, evaluate = vars(cls).get("train"), vars(cls).get("eval")
    if inspect.isfunction(evaluate) and not _takes(evaluate):
        cls.eval = _or_switch("eval", evaluate, report)  # type: ignore[method-assign]
    elif inspect.isfunction(evaluate) and inspect.isfunction(train) and _takes(train):
        return  # Two switches of its own, of which neither needs a mode.
    if inspect.isfunction(train) and not _takes_a_mode(train):
        cls.train = _or_switch("train", train, report)  # type: ignore[method-assign]


def _takes(method: Callable[..., Any], *args: object) -> bool:
    try:
        inspect.signature(method).bind("self", *args)
    except TypeError:
        return False
    return True


def _takes_a_mode(train: Callable[..., Any]) -> bool:
    parameters = list(inspect.signature(train).parameters.values())[1:]
    named = (p.name for p in parameters[:1] if p.kind != p.VAR_POSITIONAL)
    return _takes(train, True) and not any(map(_NO_MODE.fullmatch, named))


def _or_switch(
    name: str, routine: Callable[..., Any], report: Callable[[str], None]
) -> Callable[..., Any]:
    @functools.wraps(routine)
    def method(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        if kwargs or args[1:] or not all(isinstance(mode, bool) for mode in args):
            return routine(module, *args, **kwargs)
        report(f"set the mode with torch's `{name}`, since the code's own does something else")
        return getattr(torch.nn.Module, name)(module, *args)

    return method
