"""A change to a source file that leaves the rest of its text alone."""

import ast
import copy
import os
from dataclasses import dataclass
from typing import Any

type Node = ast.expr | ast.stmt

_ATOMS = (ast.Name, ast.Constant, ast.Attribute, ast.Call, ast.Subscript)


@dataclass(frozen=True)
class Edit:
    """Nodes that don't overlap, each with an expression or some statements to take its place."""

    replacements: list[tuple[Node, list[Node]]]

    @property
    def line(self) -> int:
        return min(old.lineno for old, _ in self.replacements)

    def apply(self, source: str) -> str:
        # Columns count bytes.
        lines = source.encode().splitlines(keepends=True)
        in_order = sorted(self.replacements, key=lambda pair: (pair[0].lineno, pair[0].col_offset))
        for old, new in reversed(in_order):
            assert old.end_lineno
            text = "\n".join(map(_text_of, new)).replace("\n", "\n" + " " * old.col_offset)
            before = lines[old.lineno - 1][: old.col_offset]
            after = lines[old.end_lineno - 1][old.end_col_offset :]
            lines[old.lineno - 1 : old.end_lineno] = [before + text.encode() + after]
        return b"".join(lines).decode()


def _text_of(node: Node) -> str:
    text = ast.unparse(ast.fix_missing_locations(node))
    return text if isinstance(node, (ast.stmt, *_ATOMS)) else f"({text})"


def replace(old: Node, *new: Node) -> Edit:
    return Edit([(old, list(new))])


def changed[T: ast.AST](node: T, **fields: Any) -> T:
    """A shallow copy with other fields."""
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def one_line_diff(old: str, new: str) -> str:
    """The lines that differ, joined, and cut to the surroundings of the first difference."""
    a, b = old.splitlines(), new.splitlines()
    while a and b and a[-1] == b[-1]:
        del a[-1], b[-1]
    first = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), 0)
    sides = [" ".join(" ".join(lines[first:]).split()) for lines in (a, b)]
    start = max(0, len(os.path.commonprefix(sides)) - 70)
    return "  →  ".join(
        "…" * (start > 0) + side[start : start + 140] + "…" * (len(side) > start + 140)
        for side in sides
    )
