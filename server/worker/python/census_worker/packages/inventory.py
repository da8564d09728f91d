"""Lists further packages, and the files that a job must be able to read to import them.

An editable install may put a whole checkout on sys.path, with its data and its secrets. So the
sandbox opens each package, and never the folder that holds it.
"""

import importlib.machinery
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from census_worker.packages import environment, spares
from census_worker.packages.compiled import is_for_another_python

# A folder without an __init__.py may be a namespace package, or hold a million images.
_MAX_LOOSE_ENTRIES = 2000
_MAX_LOOSE_DEPTH = 4


@dataclass
class Inventory:
    # By dotted name: a module's file, or a package's folder.
    modules: dict[str, Path] = field(default_factory=dict)
    # By dotted name, the folders of each package that has no __init__.py.
    namespaces: dict[str, list[Path]] = field(default_factory=dict)
    # The *.dist-info and *.egg-info folders.
    distributions: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    # The top-level names that the worker's own libraries may import too.
    shared: set[str] = field(default_factory=set)


def take_inventory(python_path: list[Path], prefix: Path | None, project: Path | None) -> Inventory:
    """`prefix` is an environment. Editable installs that lead into `project` are left out."""
    survey = _Survey(project)
    for folder in python_path:
        survey.add_site(folder.resolve())
    inventory = survey.inventory
    inventory.readable += python_path
    named = {name.partition(".")[0] for name in [*inventory.modules, *inventory.namespaces]}
    inventory.shared = named - survey.unsuitable
    own = {Path(folder).resolve() for folder in sys.path}
    for site in environment.site_folders(prefix) if prefix else []:
        if site not in own:
            survey.add_site(site)
            inventory.readable += environment.shared_libraries(site)
    for folder in spares.folders():
        inventory.modules.setdefault(folder.name, folder)
    return inventory


class _Survey:
    """As on sys.path, the first to have a name keeps it."""

    def __init__(self, project: Path | None) -> None:
        self.inventory = Inventory()
        # The top-level names with parts that were compiled for another Python.
        self.unsuitable: set[str] = set()
        self._project = project.resolve() if project else None
        self._walked: set[Path] = set()
        self._loose_entries_left = 0

    def add_site(self, site: Path) -> None:
        for entry in _entries(site):
            if entry.suffix in (".dist-info", ".egg-info"):
                self.inventory.distributions.append(entry)
                self._open(entry, "")
            elif entry.suffix == ".libs" and not _is_own(entry.stem):
                self._open(entry, entry.stem)
            else:
                self._add_top(entry.name, entry, is_installed=True)
        for folder in environment.added_folders(site):
            for entry in _entries(folder):
                self._add_top(entry.name, entry, is_installed=folder.is_relative_to(site))
        for name, path in environment.mapped_modules(site):
            # Setuptools leaves out a module's suffix.
            place = path if os.path.exists(path) else Path(f"{path}.py")
            if self._add_top(name, place, is_installed=False, is_dotted=True):
                for parent in itertools.accumulate(name.split(".")[:-1], "{}.{}".format):
                    self.inventory.namespaces.setdefault(parent, [])

    def _add_top(self, name: str, path: Path, is_installed: bool, is_dotted: bool = False) -> bool:
        name = name if is_dotted else _module_name(path)
        real = Path(os.path.realpath(path))
        is_editable = not is_installed or (real != path and real.is_dir())
        if not name or _is_own(name.partition(".")[0]):
            return False
        if is_editable and self._project and real.is_relative_to(self._project):
            return False
        self._loose_entries_left = _MAX_LOOSE_ENTRIES
        is_added = self._add(name, path)
        # What an installer has put beside a namespace's modules is that package's data.
        if is_added and not is_editable and self.inventory.modules.get(name) is None:
            self._open(path, name)
        return is_added

    def _add(self, name: str, path: Path) -> bool:
        """Returns whether there is any module there."""
        if name in self.inventory.modules:
            return False
        if _is_package(path) or (os.path.isfile(path) and _module_name(path)):
            self.inventory.modules[name] = path
            self._open(path, name)
            return True
        if name.count(".") >= _MAX_LOOSE_DEPTH or os.path.exists(path / "pyvenv.cfg"):
            return False
        entries = _entries(path, self._loose_entries_left)
        self._loose_entries_left -= len(entries)
        children = [(_module_name(entry), entry) for entry in entries]
        added = [self._add(f"{name}.{child}", entry) for child, entry in children if child]
        if any(added):
            self.inventory.namespaces.setdefault(name, []).append(path)
        return any(added)

    def _open(self, path: Path, name: str) -> None:
        """The sandbox goes by real paths, so what the links inside lead to is opened too."""
        self.inventory.readable.append(path)
        if is_for_another_python(path.name):
            self.unsuitable.add(name.partition(".")[0])
        if (real := Path(os.path.realpath(path))) in self._walked:
            return
        self._walked.add(real)
        for entry in _all_under(real):
            if is_for_another_python(entry.name):
                self.unsuitable.add(name.partition(".")[0])
            if entry.is_symlink() and _is_installers_link(Path(entry)):
                self._open(Path(entry), name)


def _is_own(top: str) -> bool:
    """Whether the worker has this name. A namespace, such as `google`, may be shared."""
    spec = importlib.machinery.PathFinder.find_spec(top)
    return top in sys.stdlib_module_names or (spec is not None and spec.origin is not None)


def _module_name(path: Path) -> str:
    """Empty if no import can mean it."""
    name, _, rest = path.name.partition(".")
    is_importable = rest == "py" or path.suffix == ".so" or (not rest and os.path.isdir(path))
    return name if is_importable and name.isidentifier() and name != "__pycache__" else ""


def _is_package(path: Path) -> bool:
    return os.path.isfile(path / "__init__.py")


def _is_installers_link(link: Path) -> bool:
    """To a package, a module, or a file of its own name. One to a folder of data is not."""
    real = Path(os.path.realpath(link))
    if os.path.isdir(real):
        return _is_package(real)
    return not link.name.startswith(".") and (real.name == link.name or real.suffix == ".py")


def _entries(folder: Path, limit: int | None = None) -> list[Path]:
    """A package comes before a module of its name, and this Python's extension before others."""
    try:
        with os.scandir(folder) as entries:
            paths = [Path(entry) for entry in itertools.islice(entries, limit)]
    except OSError:
        return []
    return sorted(paths, key=lambda path: (is_for_another_python(path.name), path.name))


def _all_under(folder: Path | os.DirEntry[str]) -> Iterator[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        yield entry
        if entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
            yield from _all_under(entry)
