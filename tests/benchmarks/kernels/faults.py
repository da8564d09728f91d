"""One-place faults of the kinds that kernels have. Nothing here runs the code, so one may be harmless."""

import ast
import random
from collections.abc import Iterator

from gate.edit import Edit, changed, replace

_OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}


def draw(source: str, kernels: set[str], chance: random.Random) -> Iterator[tuple[str, Edit]]:
    """One of each kind that these kernels offer, in a random order."""
    by_kind: dict[str, list[Edit]] = {}
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef) and function.name in kernels:
            for node in (node for statement in function.body for node in ast.walk(statement)):
                for kind, edit in _faults_at(node):
                    by_kind.setdefault(kind, []).append(edit)
    for kind in chance.sample(sorted(by_kind), len(by_kind)):
        yield kind, chance.choice(by_kind[kind])


def _faults_at(node: ast.AST) -> Iterator[tuple[str, Edit]]:
    match node:
        case ast.Call(func=ast.Attribute(attr="load" | "store" as access), keywords=keywords):
            kept = [word for word in keywords if word.arg not in ("mask", "other")]
            if kept != keywords:
                yield f"a {access} without its mask", replace(node, changed(node, keywords=kept))
        case ast.Call(
            func=ast.Attribute(attr="to", value=value), args=[ast.Attribute(attr="float32")]
        ):
            yield "no cast to float32", replace(node, value)
        case ast.Compare(ops=[ast.Lt()]):
            yield "a bound off by one", replace(node, changed(node, ops=[ast.LtE()]))
        case ast.BinOp(op=operator) if type(operator) in _OPERATORS:
            yield "another operator", replace(node, changed(node, op=_OPERATORS[type(operator)]()))
        case ast.AugAssign(target=ast.Name() as name, op=ast.Add(), value=value):
            yield "`=` for `+=`", replace(node, ast.Assign([name], value))
