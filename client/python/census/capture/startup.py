"""Runs as `sitecustomize`, and starts the recorder in each process that imports torch."""

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(__file__)
_OLDEST_PYTHON = (3, 10)


class _TorchFinder:
    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name != "torch":
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, others), None)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_record(module: ModuleType) -> None:
                load(module)
                importlib.import_module("census_capture.recorder").start()

            spec.loader.exec_module = load_and_record
        return spec


def _run_the_hidden_sitecustomize() -> None:
    elsewhere = [folder for folder in sys.path if folder != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    if sys.version_info >= _OLDEST_PYTHON:
        sys.meta_path.insert(0, _TorchFinder())
    _run_the_hidden_sitecustomize()
