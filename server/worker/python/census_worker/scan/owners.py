"""The repository's code that constructs a definition, and so can show its real arguments.

Such a class or factory function is an *owner*. Only the fit loads it. See fit/sighting.py.
"""

import ast
from collections.abc import Iterator
from functools import cache

from census_worker.scan.closure import Closures, Reads
from census_worker.scan.definitions import definition_of, is_computation
from census_worker.scan.evidence import Company, Owner, Witnesses
from census_worker.scan.module import Statement
from census_worker.scan.names import Names
from census_worker.scan.parts import Parts
from census_worker.scan.uses import Use

# How many owners to take at each level: of a layer, of its block, and of that one's model.
_BREADTHS = (2, 1, 1)
# By the convention of kernel benchmarks, these functions beside a class give its arguments.
EXAMPLES = ("get_init_inputs", "get_inputs")


class Owners:
    def __init__(
        self, names: Names, closures: Closures, witnesses: Witnesses, parts: Parts
    ) -> None:
        self._names, self._closures = names, closures
        self._witnesses, self._parts = witnesses, parts
        self._described = cache(self._describe)

    def of(self, definition: Statement) -> Company | None:
        if not isinstance(definition.node, ast.ClassDef):
            return None
        reads: Reads = {}
        owners = self._above([definition], reads)
        examples = [name for name in EXAMPLES if definition_of(definition.module, name)]
        if not (owners or EXAMPLES[-1] in examples):
            return None
        symbol = definition.node.name
        reads[definition] = [Use(name, (), deferred=True) for name in (symbol, *examples)]
        plan = self._closures.plan_for(definition, symbol, reads)
        hashes = self._names.repository.hashes
        files = {path: hashes[path] for path in plan["modules"] if path in hashes}
        return Company(owners=owners, plan=plan, files=files)

    def _above(self, chain: list[Statement], reads: Reads) -> list[Owner]:
        owners = []
        breadth = sum(_BREADTHS[len(chain) - 1 : len(chain)])
        for statement in list(self._constructing(chain))[:breadth] if breadth else ():
            owner, reads[statement] = self._described(statement)
            is_class = isinstance(statement.node, ast.ClassDef)
            above = self._above([*chain, statement], reads) if is_class else []
            owners.append(owner | {"owners": above})
        return owners

    def _constructing(self, chain: list[Statement]) -> Iterator[Statement]:
        """Factories that need no arguments come first, since nothing about them is a guess."""
        callers = self._witnesses.callers(chain[-1], getattr(chain[-1].node, "name", ""))
        others = [caller for caller in callers if caller not in chain]
        yield from (caller for caller in others if _is_factory(caller.node))
        for caller in others:
            node = caller.node
            if isinstance(node, ast.ClassDef) and is_computation(self._names, caller, node):
                yield caller

    def _describe(self, statement: Statement) -> tuple[Owner, list[Use]]:
        symbol = str(getattr(statement.node, "name", ""))
        evidence, _ = self._witnesses.about(statement, symbol)
        uses = self._parts.add_to(evidence, statement)
        owner = Owner(path=statement.module.path, symbol=symbol, evidence=evidence, owners=[])
        return owner, [Use(symbol, (), deferred=True), *uses]


def has_examples(definition: Statement, company: Company) -> bool:
    """Those of a file are not for the classes that another of its classes is made of."""
    is_a_part = any(owner["path"] == definition.module.path for owner in company["owners"])
    return bool(definition_of(definition.module, EXAMPLES[-1])) and not is_a_part


def _is_factory(node: ast.stmt) -> bool:
    """It needs no arguments, and only makes something. A script's `main` would go on to train it."""
    if not isinstance(node, ast.FunctionDef) or len(node.args.args) > len(node.args.defaults):
        return False
    has_loop = any(isinstance(inner, ast.For | ast.While) for inner in ast.walk(node))
    return isinstance(node.body[-1], ast.Return) and not has_loop
