"""Draws cases by a seed: a layer, then a kind of edit that it offers, then a place, each evenly.

The kinds of rewrite take turns instead, or the two that every layer offers would fill the sample.

A layer is a top-level class that defines `forward` and is no autograd function. Nothing is run, so
whether Census can run a layer plays no part. A larger sample starts with the smaller one.
"""

import ast
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from gate import faults, rewrites
from gate.edit import Edit, one_line_diff
from gate.libraries import LIBRARIES, Library
from gate.methods import Kind, Method, dotted, methods_of

# So many draws in a row without a new case mean that the library has run out.
_PATIENCE = 1000
# After so many, a kind of rewrite loses its turn.
_TURN = 60


@dataclass(frozen=True)
class Series:
    """An endless sample, of which a run takes the start."""

    library: Library
    # "fault" or "rewrite".
    edits: str
    seed: int
    # Whether whole models count as layers.
    whole_models: bool

    def __str__(self) -> str:
        return f"{self.library.name}{'+models' * self.whole_models}-{self.edits}-{self.seed}"


@dataclass(frozen=True)
class Case:
    series: Series
    number: int
    path: str
    symbol: str
    method: str
    line: int
    kind: str
    # The whole file, edited.
    source: str
    diff: str

    @property
    def name(self) -> str:
        return f"{self.series}-{self.number}"

    def __str__(self) -> str:
        place = f"{self.path}:{self.line} {self.symbol}.{self.method}"
        return f"{self.name} {place} [{self.kind}] {self.diff}"


def draw(series: Series, count: int) -> list[Case]:
    return list(islice(_cases(series), count))


def named(names: Sequence[str]) -> list[Case]:
    """Draws these cases again. A name holds all that is needed."""
    numbers: dict[Series, set[int]] = {}
    for name in names:
        parts = re.fullmatch(r"(\w+)(\+models)?-(fault|rewrite)-(-?\d+)-([1-9]\d*)", name)
        if not parts or parts[1] not in LIBRARIES:
            raise SystemExit(f"{name} is not a case's name, such as timm-fault-1-7. See --list.")
        series = Series(LIBRARIES[parts[1]], parts[3], int(parts[4]), bool(parts[2]))
        numbers.setdefault(series, set()).add(int(parts[5]))
    return [
        case
        for series, wanted in numbers.items()
        for case in draw(series, max(wanted))
        if case.number in wanted
    ]


def _cases(series: Series) -> Iterator[Case]:
    site = series.library.root.parent
    classes = [
        (str(file.relative_to(site)), symbol)
        for file in series.library.files()
        for symbol in re.findall(r"^class (\w+)\(", file.read_text(), re.MULTILINE)
    ]
    generator = random.Random(str(series))
    seen: set[tuple[str, int, str]] = set()
    is_rewrite = series.edits == "rewrite"
    turns = cycle([[kind] for kind in rewrites.KINDS] if is_rewrite else [faults.KINDS])
    misses = 0
    while misses < _PATIENCE:
        if misses % _TURN == 0:
            kinds = next(turns)
        misses += 1
        path, symbol = generator.choice(classes)
        original = (site / path).read_text()
        offers = _offers(kinds, _methods_of_layer(series, path, original, symbol))
        if not offers:
            continue
        kind = generator.choice(sorted(offers))
        method, edit = generator.choice(offers[kind])
        source = edit.apply(original)
        old, new = ast.unparse(method.layer), ast.unparse(_class_in(ast.parse(source), symbol))
        diff = one_line_diff(old, new)
        if old == new or (path, edit.line, diff) in seen:
            continue
        seen.add((path, edit.line, diff))
        misses = 0
        yield Case(
            series, len(seen), path, symbol, method.function.name, edit.line, kind, source, diff
        )
    raise SystemExit(f"{series} has only about {len(seen)} cases. Ask for fewer.")


def _class_in(file: ast.Module, symbol: str) -> ast.ClassDef:
    """One without a body if the name was only found in a string."""
    found = (n for n in reversed(file.body) if isinstance(n, ast.ClassDef) and n.name == symbol)
    return next(found, ast.ClassDef(symbol, [], [], [], [], []))


def _methods_of_layer(series: Series, path: str, source: str, symbol: str) -> list[Method]:
    """None of them if the class is no layer."""
    file = ast.parse(source)
    layer = _class_in(file, symbol)
    methods = methods_of(file, layer)
    is_layer = (
        any(method.function.name == "forward" for method in methods)
        and not any(dotted(base).endswith("Function") for base in layer.bases)
        and (series.whole_models or not series.library.is_whole_model(path, ast.unparse(layer)))
    )
    return methods if is_layer else []


def _offers(kinds: Sequence[Kind], methods: list[Method]) -> dict[str, list[tuple[Method, Edit]]]:
    return {
        kind.__name__: edits
        for kind in kinds
        if (edits := [(method, edit) for method in methods for edit in kind(method)])
    }
