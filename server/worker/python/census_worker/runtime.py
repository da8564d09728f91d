"""Prepares the process that every job is forked from."""

import contextlib
import gc
import hashlib
import importlib
import itertools
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from census_worker import draws, gpu, reuse
from census_worker.host import Json
from census_worker.kernels.adapting import take_over_launches
from census_worker.packages import spares
from census_worker.packages.finder import Finder, UsersVersions
from census_worker.packages.inventory import take_inventory

# What jobs read of further packages.
_further: list[Path] = []
_failed: set[str] = set()
_module_count = 0


def warm_up() -> None:
    """Imports what every job needs."""
    warnings.simplefilter("ignore")
    sys.argv = ["census"]
    for module in (
        "numpy.random",
        "census_worker.scan.scanner",
        "census_worker.source",
        "census_worker.variations",
    ):
        importlib.import_module(module)
    sys.dont_write_bytecode = True
    draws.install()


def add_packages(python_path: list[str], environment: str, project: str) -> None:
    """See Packages, in interpreter.h."""
    spares.take_off_the_path()
    prefix, checkout = (Path(folder) if folder else None for folder in (environment, project))
    inventory = take_inventory(list(map(Path, python_path)), prefix, checkout)
    finder = Finder(inventory)
    sys.meta_path[:] = [UsersVersions(finder), *sys.meta_path, finder]
    _further.extend(inventory.readable)


def keeping_state(work: Callable[[], None]) -> None:
    reuse.remember()
    work()
    reuse.restore()
    _freeze()


def preload(modules: list[str]) -> bool:
    missing = [module for module in modules if module not in sys.modules and module not in _failed]
    if not missing:
        return False
    # An import makes many objects and no garbage.
    gc.disable()
    for module in missing:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit):
            _failed.add(module)
    take_over_launches()
    _freeze()
    return True


def take_imported() -> list[str]:
    global _module_count
    count, _module_count = len(sys.modules) - _module_count, len(sys.modules)
    # To touch the older names would copy their pages.
    return list(itertools.islice(reversed(sys.modules), max(count, 0)))


def _freeze() -> None:
    """Readies the process for forking, after it has imported something."""
    global _module_count
    _module_count = len(sys.modules)
    # An import may have settled on a temporary folder, before any job had its own.
    tempfile.tempdir = None
    # A collection in a job would otherwise write to, and so copy, every page of this heap.
    gc.freeze()
    gc.enable()


def hello() -> Json:
    profile = {
        "torch_version": torch.__version__,
        "device": "cpu",
        "cpu_kernels": torch.backends.cpu.get_cpu_capability(),
    }
    return {"profile": profile, "runtime": _runtime_hash()} | gpu.survey()


def readable() -> list[bytes]:
    own = [sys.prefix, sys.base_prefix, *filter(None, sys.path)]
    return [*map(os.fsencode, own), *map(os.fsencode, _further)]


def _runtime_hash() -> str:
    digest = hashlib.sha256(sys.version.encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    digest.update(repr(sorted(path.name for path in _further)).encode())
    for folder in sys.path:
        # The names of *.dist-info folders carry the packages' versions.
        with contextlib.suppress(OSError):
            digest.update(repr(sorted(set(os.listdir(folder)) - {"__pycache__"})).encode())
    return digest.hexdigest()
