"""A repository's settings files, in YAML, JSON or TOML."""

import ast
import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import Any

import yaml  # type: ignore[import-untyped]

from census_worker.scan.module import Statement
from census_worker.scan.repository import Repository

type Document = dict[str, Any]

_PARSERS = {".yaml": yaml.safe_load, ".yml": yaml.safe_load, ".json": json.loads}
_PARSERS[".toml"] = tomllib.loads
# An expression may not be much longer.
_MAX_CHARACTERS = 6000
_MAX_VALUES = 2000  # YAML's aliases can make a small file hold billions.
_READS_A_FILE = re.compile(r"\b(open|load|read_text|from_?file|merge_from_file)\(")


class Documents:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.paths = sorted(p for p in repository.hashes if _suffix(p) in _PARSERS)
        self._parsed = cache(self._parse)

    def likeliest(self, paths: list[str], text: str) -> tuple[str, Document] | None:
        """The first of those that have the most keys which are words of the text."""
        words = set(re.findall(r"\w+", text))
        shared = {path: len(words.intersection(_keys_of(self._parsed(path)))) for path in paths}
        best = max(shared, key=shared.__getitem__, default="")
        return (best, self._parsed(best)) if shared.get(best) else None

    def read_by(self, statements: Iterable[Statement]) -> list[str]:
        """The paths of those that the code names, if it reads any file."""
        code = [s for s in statements if not s.is_import] if self.paths else []
        if not any(_READS_A_FILE.search(statement.text) for statement in code):
            return []
        nodes = (node for statement in code for node in ast.walk(statement.node))
        strings = (n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is str)
        names = {string.rpartition("/")[2] for string in strings}
        return [path for path in self.paths if PurePosixPath(path).name in names]

    def _parse(self, path: str) -> Document:
        try:
            parsed = _PARSERS[_suffix(path)](self._repository.data(path).decode("utf-8-sig"))
            document = _plain(parsed, iter(range(_MAX_VALUES)))
        except (ValueError, yaml.YAMLError, RecursionError, StopIteration):
            # It is only evidence. Code that reads the file meets the error by itself.
            return {}
        is_usable = isinstance(document, dict) and len(repr(document)) <= _MAX_CHARACTERS
        return document if is_usable else {}


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _plain(value: Any, allowance: Iterator[int]) -> Any:
    """As JSON can hold it."""
    next(allowance)
    if isinstance(value, dict):
        return {str(key): _plain(item, allowance) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, allowance) for item in value]
    if isinstance(value, str) and re.fullmatch(r"\d+e-?\d+", value):
        return float(value)  # YAML 1.1 wants a dot in `1e-4`, and most loaders don't.
    return value if isinstance(value, int | float | None) else str(value)


def _keys_of(document: Document) -> Iterator[str]:
    for key, value in document.items():
        yield key
        yield from _keys_of(value) if isinstance(value, dict) else ()
