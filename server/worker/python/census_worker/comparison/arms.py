"""An arm is code that may not run though its line does.

That is a side of `a if c else b`, a later operand of `and` or `or`, the item of a comprehension, the
body of a lambda, or a block on its header's line. Each has a negative number, which stands among the
numbers of the lines that ran.
"""

import ast
import zlib
from collections.abc import Iterable, Iterator

from census_worker.scan.inert import BLOCKS
from census_worker.scan.uses import children_of

type Arm = ast.expr | ast.stmt

UNCOUNTED = {*BLOCKS, "annotation", "returns", "type_comment", "type_params", "ctx", "kind"}


def header_of(statement: ast.AST) -> Iterator[ast.AST]:
    """Its expressions, without those of the statements inside it."""
    for name, value in ast.iter_fields(statement):
        if name not in UNCOUNTED:
            items = value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, ast.AST))


def walk(parts: Iterable[ast.AST]) -> list[ast.AST]:
    nodes = list(parts)
    for node in nodes:
        if type(node) is not ast.Name:
            nodes.extend(children_of(node))
    return nodes


def arms_of(statement: ast.AST, nodes: list[ast.AST]) -> dict[Arm, int]:
    """With their numbers. `nodes` is the walk of its header."""
    arms: list[Arm] = []
    for node in nodes:
        if type(node) is ast.IfExp:
            arms += (node.body, node.orelse)
        elif type(node) is ast.BoolOp:
            arms += node.values[1:]
        elif isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp):
            arms.append(node.elt)
        elif type(node) is ast.DictComp:
            arms.append(node.value)
        elif type(node) is ast.Lambda:
            arms.append(node.body)
    if block := getattr(statement, "body", None):
        end = max((getattr(node, "end_lineno", 0) for node in nodes), default=0)
        arms += (inner for inner in block if inner.lineno <= end)
    if not arms:
        return {}
    # Not by column, since the run in float64 respells dtypes.
    form = " ".join(type(node).__name__ for node in nodes)
    return {
        arm: -1 - zlib.crc32(f"{arm.lineno} {index} {form}".encode()) // 2
        for index, arm in enumerate(arms)
    }
