"""Sends what code places on a GPU by name to the worker's device instead."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from census_worker import reuse

_NAMES_A_GPU = re.compile(r"cuda|get_device|\bgpu|device\w*\s*=\s*\d|\.to\(\d", re.IGNORECASE)
MOVED = "moved hard-coded CUDA placement to the worker's device"
# The name by which submitted code reaches Placement.start.
START = "__census_start_placement__"
_PLACING = frozenset({"cuda", "to", "_parse_to", "type"})
_TENSOR_TYPES = ("Float", "Double", "Half", "Long", "Int", "Byte", "Bool")


def _names_a_gpu(*nodes: ast.AST) -> bool:
    return any(_NAMES_A_GPU.search(ast.unparse(node)) for node in nodes)


def _without_prose(code: str) -> ast.Module:
    """Comments and docstrings mention GPUs far more often than code does."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return tree


def _functions_in(node: ast.AST) -> Iterator[ast.FunctionDef]:
    """The outermost ones."""
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.FunctionDef) else _functions_in(child)


def _begin_with_a_start(function: ast.FunctionDef) -> None:
    after = int(ast.get_docstring(function) is not None)
    start = ast.Expr(ast.Call(ast.Name(START, ast.Load()), [], []))
    # On a line that runs anyway.
    ast.copy_location(start, function.body[min(after, len(function.body) - 1)])
    function.body.insert(after, ast.fix_missing_locations(start))


class Placement(TorchFunctionMode):
    """It slows every operation, so it starts only once code runs that names a GPU."""

    def __init__(self, device: Callable[[], str], report: Callable[[str], None]) -> None:
        super().__init__()
        self._device = device
        self._report = report
        self._has_patched = self._is_on = False
        # A finaliser of submitted code may run during a later job.
        reuse.undo.callback(setattr, self, "_is_on", True)

    def start_for(self, text: str) -> None:
        if _NAMES_A_GPU.search(text):
            self.start()

    def start(self) -> None:
        """For the rest of the job. A backward pass would end it."""
        if not self._is_on and torch._C._current_graph_task_id() < 0:
            self._is_on = True
            self._patch()
            reuse.enter_mode(self)

    def starting_in_time(self, code: str, mode: str) -> ast.AST | None:
        """Starts if the statement names a GPU as it executes.

        Returns it with a call of START in each function that names one, or None if it needs none.
        """
        if self._is_on or not _NAMES_A_GPU.search(code):
            return None
        tree, bare = ast.parse(code, mode=mode), _without_prose(code)
        for function, twin in zip(_functions_in(tree), _functions_in(bare), strict=True):
            if _names_a_gpu(twin.args, *twin.body):
                self._patch()
                _begin_with_a_start(function)
            # A default is computed as the function is defined.
            calls = [ast.Expr(node) for node in ast.walk(twin.args) if isinstance(node, ast.Call)]
            twin.name, twin.args, twin.body = "_", ast.arguments(), list(calls)
        self.start_for(ast.unparse(bare))
        return tree

    def _patch(self) -> None:
        if self._has_patched:
            return
        self._has_patched = True
        replacements = {f"{name}Tensor": getattr(torch, f"{name}Tensor") for name in _TENSOR_TYPES}
        if not torch.cuda.is_initialized():
            replacements |= {
                "current_device": lambda: 0,
                "device": contextlib.nullcontext,
                "synchronize": lambda *_, **__: None,
            }
        for name, value in (replacements | {"set_device": lambda *_, **__: None}).items():
            reuse.patch(vars(torch.cuda), name, value)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name not in _PLACING and kwargs.get("device") is None:
            return func(*args, **kwargs)
        if name == "cuda":
            return args[0].to(self._moved())
        if self._is_elsewhere(kwargs.get("device")):
            kwargs = kwargs | {"device": self._moved()}
        position = {"to": 1, "_parse_to": 0}.get(name)
        if position is not None and any(map(self._is_elsewhere, args[position : position + 1])):
            args = (*args[:position], self._moved(), *args[position + 1 :])
        if name == "type" and ".cuda." in str(args[1:]):
            return func(args[0], args[1].replace(".cuda", "")).to(self._moved())
        return func(*args, **kwargs)

    def _is_elsewhere(self, device: object) -> bool:
        return _is_gpu(device) and device != torch.device(self._device())

    def _moved(self) -> torch.device:
        self._report(MOVED)
        return torch.device(self._device())


def _is_gpu(device: object) -> bool:
    if isinstance(device, torch.device | str):
        return str(device).startswith("cuda")
    return type(device) is int
