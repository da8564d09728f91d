"""The checks for WRONG_GRADIENT, NON_FINITE_GRADIENT and UNREGISTERED_WEIGHT."""

import inspect
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import torch

from census_worker.arguments import Arguments
from census_worker.comparison.probes import Inputs
from census_worker.findings.case import (
    Attempt,
    Case,
    Result,
    State,
    activations,
    floats,
    located,
    not_applicable,
    worst_of,
    written,
)
from census_worker.findings.demonstrations import gradients
from census_worker.findings.padding import padded
from census_worker.findings.tracing import TracedLayer
from census_worker.fit.roles import snake
from census_worker.submitted import ROOT, location

_CHANGES_ON_PURPOSE = re.compile(r"straight|(^|_)ste($|_)|revers(e|al)(_|$)|surrogate|guided")
_NO_BACKWARD = "its call uses no hand-written backward pass"


def check_backward(case: Case) -> Result:
    keywords = {
        "arguments": written(case.base.call),
        "inputs": floats(case.base),
        "training": case.draft.plain.trains,
    }
    attempt = Attempt(gradients.wrong_gradient, case.base, keywords, torch.float64)
    functions: list[type] = []

    def list_functions(layer: TracedLayer, **given: object) -> None:
        functions.extend(gradients.applications(layer, **given))  # type: ignore[arg-type]

    listing = case.run(replace(attempt, demonstration=list_functions, dtype=torch.float32))
    if listing.state != State.PASSED:
        return listing

    def check(function: type) -> Result:
        if _CHANGES_ON_PURPOSE.search(snake(function.__name__)):
            return not_applicable(f"{function.__name__} changes the gradient on purpose")
        result = case.run(replace(attempt, keywords=keywords | {"name": function.__name__}))
        code = inspect.unwrap(inspect.getattr_static(function, "backward")).__code__
        is_own = result.attempt and code.co_filename.startswith(ROOT)
        last = max((line for _, _, line in code.co_lines() if line), default=0)
        return located(result, location(code.co_filename, last) if is_own else None)

    return worst_of(map(check, functions), _NO_BACKWARD)


def check_finite_gradients(case: Case) -> Result:
    training = case.draft.plain.trains

    def results() -> Iterator[Result]:
        kinds = ["normal inputs", "zeros", "equal rows"]
        if case.draft.usual == Inputs.PROBABILITIES:
            # Zero is at the edge of what such code takes.
            kinds.remove("zeros")
        calls: list[tuple[Arguments, str]] = [(case.base, kind) for kind in kinds]
        for arguments, kind in itertools.chain(calls, padded(case)):
            result = case.attempt(
                gradients.non_finite_gradient,
                arguments,
                inputs=activations(case.base),
                kind=kind,
                training=training,
            )
            yield case.confirmed(result)

    if not (result := worst_of(results())).attempt:
        return result
    spoilers = case.traced(result.attempt).spoilers
    return located(result, location(*spoilers[0]) if spoilers else None)


def check_registration(case: Case) -> Result:
    target = case.survey.target
    if not (target.is_class and issubclass(target.definition, torch.nn.Module)):
        return not_applicable("it is no nn.Module")
    result = case.attempt(
        gradients.unregistered_weight, case.base, training=case.draft.plain.trains
    )
    if not result.attempt:
        return result
    hidden: list[torch.Tensor] = []

    def list_weights(layer: TracedLayer, **given: object) -> None:
        hidden.extend(gradients.hidden_weights(layer, **given))  # type: ignore[arg-type]

    origins = case.traced(replace(result.attempt, demonstration=list_weights)).origins
    lines = sorted(origins[x.data_ptr()] for x in hidden if x.data_ptr() in origins)
    return located(result, location(*lines[0]) if lines else None)
