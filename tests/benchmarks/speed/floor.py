"""Repeats in plain PyTorch the calls that recorder.py noted, and prints what that took.

It constructs once for each set of arguments and dtype. A call that fails here costs next to nothing,
which only lowers the floor.
"""

import contextlib
import functools
import importlib
import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from census_worker.arguments import Config, with_dropout
from speed.recorder import LENGTH_BYTES


@functools.lru_cache(64)
def array(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return (torch.randn(shape) if dtype.is_floating_point else torch.ones(shape)).to(dtype)


def notes_in(folder: Path) -> Iterator[tuple[str, Any]]:
    for path in folder.iterdir():
        with path.open("rb") as file:
            yield from map(
                json.loads, file.read(int.from_bytes(file.read(LENGTH_BYTES))).splitlines()
            )


class Implementation:
    def __init__(self, package: str, path: str, symbol: str) -> None:
        self._module = f"{package}.{path.removesuffix('.py').replace('/', '.')}"
        self._symbol = symbol
        self._instances: dict[str, Any] = {}
        self.init: dict[str, str] = {}

    @functools.cached_property
    def _names(self) -> dict[str, Any]:
        given = {"torch": torch, "nn": torch.nn, "Config": Config, "with_dropout": with_dropout}
        return given | vars(importlib.import_module(self._module)) | {"array": array}

    def call(self, texts: dict[str, str], training: bool, has_backward: bool) -> None:
        function = self._names[self._symbol]
        if isinstance(function, type):
            dtype = next(iter(re.findall(r"torch\.(b?float\d+)", repr(texts))), "float32")
            key = repr((self.init, dtype))
            if key not in self._instances:
                self._instances[key] = None
                self._instances[key] = function(**self._values(self.init)).to(getattr(torch, dtype))
            function = self._instances[key]
            if function.training != training:
                function.train(training)
        with torch.set_grad_enabled(has_backward):
            returned = function(**self._values(texts))
            ends = (x for x in tree_leaves(returned) if torch.is_tensor(x) and x.requires_grad)
            if has_backward:
                torch.autograd.backward([x.sum() for x in ends])

    def _values(self, texts: dict[str, str]) -> dict[str, Any]:
        return {name: eval(text, self._names) for name, text in texts.items()}


def main(package: str, folder: Path) -> None:
    notes, calls, ran = list(notes_in(folder)), 0, 0
    importlib.import_module(package)
    start = time.process_time()
    for (kind, detail), (following, _) in zip(notes, [*notes[1:], ("", None)], strict=True):
        if kind == "implementation":
            implementation = Implementation(package, *detail)
        elif kind == "construction":
            implementation.init = detail
        elif kind == "call":
            calls += 1
            with contextlib.suppress(Exception):
                implementation.call(detail[0], detail[1], has_backward=following == "backward")
                ran += 1
    seconds = time.process_time() - start
    print(json.dumps({"cpu_seconds": seconds, "calls": calls, "share_repeated": ran / calls}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
