"""Imports further packages. It is asked last, so the worker's own torch and libraries win."""

import contextlib
import importlib.abc
import importlib.metadata
import importlib.util
import itertools
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from census_worker.packages import compiled, spares
from census_worker.packages.inventory import Inventory
from census_worker.submitted import ROOT


class Finder(importlib.metadata.DistributionFinder):
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = name.partition(".")[0]
        place = self._inventory.modules.get(name) or self._extension(name, path)
        folders = self._inventory.namespaces.get(name)
        if (place is None and folders is None) or not self._may_see(top):
            return None
        if place and place.parent == spares.SITE and _is_imported_by_a_string():
            # The repository may have a package of this name, which such an import doesn't see.
            return None
        if place is None:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = list(map(str, folders or []))
            return spec
        if compiled.is_for_another_python(place.name):
            return ModuleSpec(name, _Refusing(compiled.wrong_python(top, place)))
        file = place / "__init__.py" if place.is_dir() else place
        return importlib.util.spec_from_file_location(name, file)

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[importlib.metadata.Distribution]:
        wanted = _normal(context.name) if context and context.name else ""
        for folder in self._inventory.distributions:
            name = _normal(folder.stem.partition("-")[0])
            if wanted in ("", name) and self._may_see(name):
                yield importlib.metadata.PathDistribution(folder)

    def package_at(self, file: str) -> str:
        """The top-level name of the one that holds the file. Empty if none does."""
        places = self._inventory.modules.items()
        names = (name for name, place in places if f"{file}/".startswith(f"{place}/"))
        return next(names, "").partition(".")[0]

    def _extension(self, name: str, path: Sequence[str] | None) -> Path | None:
        """One that Python has passed over, since it is for another version."""
        for folder in filter(self.package_at, path or []):
            with contextlib.suppress(StopIteration):
                return next(Path(folder).glob(f"{name.rpartition('.')[2]}.*.so"))
        return None

    def _may_see(self, top: str) -> bool:
        """Whether the code that is asking may."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            asker = str(frame.f_globals.get("__name__"))
            if asker == __name__ or asker.partition(".")[0] in sys.stdlib_module_names:
                continue
            # To the scan, a repository's own module comes before an installed copy of it. Else
            # two versions of a class would both run that copy's helpers.
            if asker.startswith("census_worker.scan."):
                return False
            # Our libraries import whatever optional packages they find. Those of a user would
            # change what they compute, and would be preloaded outside the sandbox.
            file = frame.f_code.co_filename
            is_library = file.startswith(f"{spares.SITE}/") and not self.package_at(file)
            return not is_library or top in self._inventory.shared
        return True


class UsersVersions(importlib.metadata.DistributionFinder):
    """Is asked first, so that a package which replaces a spare doesn't get the spare's metadata."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder

    def find_spec(self, *_: object, **__: object) -> None:
        return None

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[importlib.metadata.Distribution]:
        if context and context.name and _normal(context.name) in spares.DISTRIBUTIONS:
            yield from self._finder.find_distributions(context)


def _is_imported_by_a_string() -> bool:
    """Whether submitted code has called `importlib.import_module` for it."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    for callee, caller in itertools.pairwise(frames):
        if callee.f_code.co_name == "<module>":
            return False
        if callee.f_code is importlib.import_module.__code__:
            return caller.f_code.co_filename.startswith(ROOT)
    return False


def explain_link_error(error: BaseException) -> BaseException:
    """The same error, unless it says that a further package's compiled part can't be loaded."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    files.append(str(getattr(error, "path", "")))
    for finder in sys.meta_path:
        if isinstance(finder, Finder):
            package = next(filter(None, map(finder.package_at, reversed(files))), "")
            if package and (explained := compiled.failed_to_link(package, error)):
                return explained
    return error


class _Refusing(importlib.abc.Loader):
    """Fails only on import, since code that merely looks for a module expects no error."""

    def __init__(self, error: ImportError) -> None:
        self._error = error

    def exec_module(self, module: ModuleType) -> None:
        raise self._error


def _normal(distribution: str) -> str:
    return re.sub(r"[-_.]+", "_", distribution).lower()
