"""Lets the code around a kernel run without a GPU.

Such code often asserts that its tensors are on one. Worse, it may fall back on plain torch where they
aren't, and so pass without its kernel ever running.
"""

import ast
import contextlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterable
from types import SimpleNamespace

import torch

from census_worker import reuse
from census_worker.kernels.log import log

# The GPU that code is told of, whichever there is. With few multiprocessors, a kernel that shares out
# its rows among them has to loop.
CAPABILITY = (8, 0)
MULTIPROCESSORS = 4
HALF = re.compile(r"torch\.(b?float16|half)")
_TOLD = "told code that asks for a GPU that it has one"
# Code limits its blocks by the bytes of an element.
_SIZE_BEFORE_PROMOTION = "lambda x: 4 if x.is_floating_point() else x.element_size()"
_DEVICE = re.compile(r"(?i)device(\(.*\))?$")


def uses_triton(imports: Iterable[str]) -> bool:
    is_imported = any(name.partition(".")[0] == "triton" for name in imports)
    return is_imported and importlib.util.find_spec("triton") is not None


def take_over_launches() -> None:
    """Does nothing until Triton has been imported, and nothing twice."""
    if "triton.runtime.jit" in sys.modules:
        importlib.import_module("census_worker.kernels.launching").install()


def stand_in_for_a_gpu() -> None:
    """For the rest of the job."""
    properties = SimpleNamespace(
        name="NVIDIA GPU",
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        multi_processor_count=MULTIPROCESSORS,
        max_threads_per_multi_processor=2048,
        warp_size=32,
        total_memory=1 << 34,
    )
    answers = {
        "get_device_properties": properties,
        "get_device_capability": CAPABILITY,
        "get_device_name": properties.name,
        "is_bf16_supported": True,
    }
    for name, answer in answers.items():
        reuse.patch(vars(torch.cuda), name, lambda *_, answer=answer, **__: answer)
    reuse.patch(vars(torch.cuda), "device", _AnyDevice)
    log.has_stand_in = True


class _AnyDevice(contextlib.nullcontext[None]):
    """A class, since torch tests for its instances."""

    idx = 0


def show_unwritten_memory() -> None:
    """It then holds NaN, and not what happened to be there."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)


class AsIfOnGpu(ast.NodeTransformer):
    """Answers the submitted code's questions, and leaves those of libraries alone."""

    def __init__(self, report: Callable[[str], None], is_promoted: bool) -> None:
        self._report, self._is_promoted = report, is_promoted

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self._let_float64_pass(node.test)
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        if isinstance(node.body[0], ast.Raise):
            self._let_float64_pass(node.test)
        return self.generic_visit(node)

    def _let_float64_pass(self, guard: ast.expr) -> None:
        """Many kernels insist on half precision."""
        for node in ast.walk(guard) if self._is_promoted else ():
            if isinstance(node, ast.Attribute) and HALF.fullmatch(ast.unparse(node)):
                node.attr = "float64"

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Load):
            if node.attr in ("is_cuda", "is_cpu"):
                return self._answer(node, node.attr == "is_cuda")
            if node.attr == "type" and _DEVICE.search(ast.unparse(node.value)):
                return self._answer(node, "cuda")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func).endswith("cuda.is_available"):
            return self._answer(node, True)
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(value=tensor, attr="element_size") if self._is_promoted:
                node.func, node.args = ast.parse(_SIZE_BEFORE_PROMOTION, mode="eval").body, [tensor]
                for part in ast.walk(node.func):
                    ast.copy_location(part, node)
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        """A custom operator that is registered for GPUs alone."""
        if node.arg == "device_types" and "cuda" in ast.unparse(node.value):
            node.value = self._answer(node.value, None)
        return self.generic_visit(node)

    def _answer(self, question: ast.expr, answer: bool | str | None) -> ast.expr:
        self._report(_TOLD)
        return ast.copy_location(ast.Constant(answer), question)
