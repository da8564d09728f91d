"""Answers a PlanRequest for Python source."""

from census_worker.arguments import Arguments
from census_worker.comparison import by_shape
from census_worker.comparison.statements import Statement
from census_worker.host import Json
from census_worker.target import Target


def plan(target: Target, statements: list[Statement], request: Json, given: Arguments) -> Json:
    base = target.complete(given)
    probes = [by_shape.BASE, *by_shape.of_inputs(base), *by_shape.of_precisions(base)]
    parts = {"init": base.init, "call": base.call}
    named = {f"{part}.{name}": item for part in parts for name, item in parts[part].items()}
    return {
        "base": base.to_json(),
        "probes": [] if request.get("describe_only") else [probe.to_json() for probe in probes],
        "features": list(named),
        "defaults": {name: item.default for name, item in named.items() if item.default},
        "statements": [statement.to_json() for statement in statements],
    }
