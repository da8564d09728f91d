"""Reads an implementation's code for the use of each argument, and for what each line depends on."""

import ast
import inspect
import itertools
import re
import typing
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from census_worker import reuse
from census_worker.arguments import imported
from census_worker.fit.scope import Scope, Variables
from census_worker.fit.signs import Signs
from census_worker.fit.usage import Path, Sign, Usage
from census_worker.scan.uses import dotted, last_name
from census_worker.signatures import parse
from census_worker.submitted import ROOT
from census_worker.target import Target

_MAX_DEPTH = 3  # Of calls to follow an argument through. Each level multiplies the code to read.


class Analysis:
    def __init__(self, target: Target) -> None:
        self.usage: dict[Path, Usage] = defaultdict(Usage)
        # By file and line.
        self.suspects: dict[tuple[str, int], set[Path]] = defaultdict(set)
        self.source = ""
        reuse.undo.callback(_parameters_of.cache_clear)
        # Whether the code that is being read runs for the constructor.
        self.is_constructing = True
        self._visited: set[object] = set()
        instance = Variables(target.definition if target.is_class else None)
        for part, functions, parameters in (
            ("init", target.init_functions, target.init),
            ("call", target.call_functions, target.call),
        ):
            passed: dict[str, Path] = {name: (part, name) for name in parameters}
            self.is_constructing = part == "init"
            for function, name in itertools.product(functions[:1], parameters):
                self.usage[part, name].blocks += _blocks_named_by(parameters[name], function)
            for function in functions:
                self.read(function, passed, {}, instance, 0)

    def read(
        self,
        function: Callable[..., Any],
        passed: dict[str, Path],
        derived: dict[str, set[Path]],
        instance: Variables,
        depth: int,
    ) -> None:
        function = inspect.unwrap(function)
        key = function, tuple(passed.items())
        if depth > _MAX_DEPTH or key in self._visited or not (parsed := parse(function)):
            return
        self._visited.add(key)
        tree, source = parsed
        if depth == 0:
            self.source += source
        local = Variables(None, dict(passed), {n: {path} for n, path in passed.items()} | derived)
        _Reader(self, Scope(function, local, instance, self.usage), depth).read_block(
            tree.body, set()
        )


class _Reader:
    def __init__(self, analysis: Analysis, scope: Scope, depth: int) -> None:
        self._analysis, self._scope, self._depth = analysis, scope, depth
        self._signs = Signs(scope, analysis.is_constructing, is_a_callee=depth > 0)

    def read_block(self, body: list[ast.stmt], conditions: set[Path]) -> None:
        for statement in body:
            header = [n for n in ast.iter_child_nodes(statement) if isinstance(n, ast.expr)]
            header += [item.context_expr for item in getattr(statement, "items", [])]
            if isinstance(statement, ast.If | ast.While):
                self._scope.mark(statement.test, Sign.TESTED)
            elif isinstance(statement, ast.For):
                self._signs.observe_loop(statement)
            elif isinstance(statement, ast.Match):
                self._signs.observe_cases(statement)
            for node in (node for expression in header for node in ast.walk(expression)):
                self._signs.observe(node)
                if isinstance(node, ast.Call):
                    self._follow(node)

            depends = conditions | self._scope.depends(header)
            last = max((node.end_lineno or 0 for node in header), default=statement.lineno)
            for line in range(statement.lineno, last + 1):
                self._analysis.suspects[self._scope.function.__code__.co_filename, line] |= depends
            self._bind(statement, depends)
            for part in ("body", "orelse", "finalbody"):
                self.read_block(getattr(statement, part, []), depends)
            for case in getattr(statement, "cases", []):
                self.read_block(case.body, depends)

    def _bind(self, statement: ast.stmt, depends: set[Path]) -> None:
        match statement:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, value, depends)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, value, depends)
            case ast.AugAssign(target=target) | ast.For(target=target):
                self._assign(target, None, depends)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner), args=args)):
                if args and isinstance(args[0], ast.Constant) and dotted(owner) == ["self"]:
                    self._scope.instance.depends[str(args[0].value)] = depends
                elif variable := self._scope.variable(owner):
                    variable[0].depends.setdefault(variable[1], set()).update(depends)

    def _assign(self, target: ast.expr, value: ast.expr | None, depends: set[Path]) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            items = getattr(value, "elts", None)
            if items and len(items) == len(target.elts) and not isinstance(items[0], ast.Starred):
                for inner, item in zip(target.elts, items, strict=True):
                    self._assign(inner, item, self._scope.depends([item]))
                return
            if value and not any(isinstance(inner, ast.Starred) for inner in target.elts):
                self._signs.observe_unpacking(value, len(target.elts))
                if path := self._scope.path(value):
                    self._scope.usage[path].item_names = list(map(last_name, target.elts))
            for inner in target.elts:
                self._assign(inner, None, depends)
        elif variable := self._scope.variable(target):
            scope, name = variable
            scope.depends[name] = scope.depends.get(name, set()) | depends
            if value and (path := self._scope.path(value)):
                scope.holds[name] = path
                self._scope.usage[path].aliases.append(name)
            elif scope.holds.get(name, ("",))[0] == "call":
                del scope.holds[name]
            if isinstance(value, ast.Call) and isinstance(
                layer := self._scope.resolve(value.func), type
            ):
                scope.layers[name] = layer
            elif value and isinstance(
                chosen := self._scope.resolve(getattr(value, "orelse", value)), type
            ):
                scope.classes[name] = chosen

    def _follow(self, node: ast.Call) -> None:
        """Learns what a callee calls its arguments, and what it does with them."""
        callee, instance = self._scope.callee(node.func)
        names = _parameters_of(callee) if callee else {}
        by_position = (n for n, p in names.items() if n != "self" and p.kind != p.KEYWORD_ONLY)
        given = dict(zip(by_position, node.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
        passed = {name: path for name, value in given.items() if (path := self._scope.path(value))}
        is_torch = not callee or getattr(callee, "__module__", "").startswith("torch")
        for name, path in passed.items():
            if type(default := getattr(names.get(name), "default", None)) is str and default:
                self._scope.usage[path].choices.append(repr(default))
            if callee and name in names:
                self._scope.usage[path].blocks += _blocks_named_by(names[name], callee)
            if is_torch and name in ("dim", "axis"):
                self._scope.usage[path].signs.add(Sign.AXIS)
            elif not last_name(node.func).startswith(("rearrange", "Rearrange", "repeat")):
                self._scope.usage[path].aliases.append(name)
            elif name != "tensor":
                self._scope.usage[path].signs.add(Sign.SIZE)
            if is_torch and getattr(callee, "__qualname__", "") == "Embedding.forward":
                self._scope.usage[path].signs.add(Sign.INDEX)
        is_own = instance is self._scope.instance
        if callee and is_submitted(callee) and (passed or is_own):
            derived = {name: self._scope.depends([value]) for name, value in given.items()}
            self._analysis.read(callee, passed, derived, instance, self._depth + 1)


def is_submitted(function: object) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    return code is not None and bool(code.co_filename.startswith(ROOT))


def _blocks_named_by(parameter: inspect.Parameter, function: Callable[..., Any]) -> list[str]:
    """Expressions for the installed classes of an annotation such as `type[A | B]`."""
    annotation = parameter.annotation
    if not re.match(r"(typing\.)?[Tt]ype\[", str(annotation)):
        return []
    scope = vars(typing) | getattr(inspect.unwrap(function), "__globals__", {})
    try:
        [listed] = typing.get_args(
            eval(annotation, scope) if type(annotation) is str else annotation
        )
    except Exception:
        return []
    layers = (cls for cls in typing.get_args(listed) or [listed] if hasattr(cls, "forward"))
    return [
        imported(cls.__module__, cls.__name__)
        for cls in layers
        if not cls.__module__.startswith(("submitted_", "torch."))
    ]


@lru_cache(256)
def _parameters_of(callee: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        parameters = inspect.signature(callee).parameters.values()
    except (TypeError, ValueError):
        return {}
    # `*args` names no argument, and would pass for a config's name.
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
