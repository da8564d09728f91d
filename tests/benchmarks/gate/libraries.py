"""The installed libraries: where their layers are, and a scratch repository for one file."""

import importlib.util
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gate.git import git


@dataclass(frozen=True)
class Library:
    name: str
    # The files that layers are drawn from.
    patterns: tuple[str, ...]
    # In the source of a class under models/, the library's own mark of a whole model.
    whole_model: str
    # Whether each folder under models/ stands alone, so that the others needn't be copied.
    separate_models: bool = False

    @property
    def root(self) -> Path:
        spec = importlib.util.find_spec(self.name)
        if spec is None or spec.origin is None:
            raise SystemExit(f"{self.name} is not installed")
        return Path(spec.origin).parent

    def files(self) -> list[Path]:
        return sorted(file for pattern in self.patterns for file in self.root.glob(pattern))

    def is_whole_model(self, path: str, class_source: str) -> bool:
        return "/models/" in path and bool(re.search(self.whole_model, class_source))

    @contextmanager
    def repository(self, path: str) -> Iterator[Path]:
        """Has one commit, with the package's Python. `path` starts with the package's name."""
        root = self.root
        with tempfile.TemporaryDirectory(prefix=f"{self.name}-") as folder:
            for file in self._needed_by(root.parent / path):
                copy = Path(folder) / file.relative_to(root.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            git(Path(folder), "init", "--quiet", "--initial-branch=main")
            git(Path(folder), "-c", "core.compression=0", "add", ".")
            git(Path(folder), "-c", "gc.auto=0", "commit", "--quiet", "--message=Original")
            yield Path(folder)

    def _needed_by(self, file: Path) -> set[Path]:
        files = set(self.root.rglob("*.py"))
        if not self.separate_models:
            return files
        models = self.root / "models"
        needed = {f for f in files if f.parent == models or not f.is_relative_to(models)}
        waiting = {"auto", file.parent.name}
        while waiting:
            for found in set((models / waiting.pop()).glob("*.py")) - needed:
                needed.add(found)
                if not found.name.startswith("modular_"):
                    waiting.update(re.findall(r"from \.\.(?:\.models\.)?(\w+)", found.read_text()))
        return needed


LIBRARIES = {
    library.name: library
    for library in (
        Library("timm", ("layers/*.py", "models/*.py"), r"def forward_features\("),
        Library(
            "torchvision", ("ops/*.py", "models/**/*.py"), r"_log_api_usage_once\(|QuantStub\("
        ),
        Library(
            "transformers",
            ("activations.py", "models/*/modeling_*.py"),
            r"PreTrainedModel\b[^\n]*:\n|\.post_init\(",
            separate_models=True,
        ),
    )
}
