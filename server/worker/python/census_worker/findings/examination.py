"""Answers Subject::CheckItself for Python source."""

import ast
import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from census_worker.arguments import FITTED, Arguments, arrays_in
from census_worker.comparison.base import Spreading, usual_inputs, with_rules
from census_worker.comparison.draft import Draft
from census_worker.comparison.focus import Focus
from census_worker.comparison.statements import Statement
from census_worker.comparison.survey import NO_EVIDENCE, Survey
from census_worker.comparison.trials import Trials
from census_worker.failures import message_of
from census_worker.findings.batches import check_batch_size, mixing_along
from census_worker.findings.battery import demonstrate
from census_worker.findings.caches import check_cache
from census_worker.findings.case import Case, Result, State, arrays_by_name
from census_worker.findings.causality import check_causality
from census_worker.findings.demonstrations.loading import label_of
from census_worker.findings.excuses import excuse_for
from census_worker.findings.gradients import (
    check_backward,
    check_finite_gradients,
    check_registration,
)
from census_worker.findings.half import check_half
from census_worker.findings.kernels import check_bounds, check_unwritten
from census_worker.findings.padding import check_padding
from census_worker.findings.script import Source
from census_worker.host import Host, Json
from census_worker.kernels.log import log
from census_worker.load.placement import MOVED
from census_worker.load.program import Program
from census_worker.target import Target, seed_generators
from census_worker.variations import main_of

_CHECKS: dict[str, Callable[[Case], Result]] = {
    "CACHE_DISAGREES": check_cache,
    "LEAKS_PADDING": check_padding,
    "LOOKS_AHEAD": check_causality,
    "DEPENDS_ON_BATCH_SIZE": check_batch_size,
    "WRONG_GRADIENT": check_backward,
    "NON_FINITE_GRADIENT": check_finite_gradients,
    "BREAKS_IN_HALF": check_half,
    "UNREGISTERED_WEIGHT": check_registration,
    "LEAVES_UNWRITTEN": check_unwritten,
    "WRITES_OUT_OF_BOUNDS": check_bounds,
}
# In the units of Watch, for one construction and call. The checks make some dozens.
_MAX_WORK = 200_000_000
# More are a library, of which little will run.
_MANY_FILES = 30


def check_itself(
    program: Program,
    statements: list[Statement],
    implementation: Json,
    fit: Arguments,
    earlier: list[Json],
    host: Host,
) -> Json:
    """Returns a Probing. `earlier` are the findings of the battery's probes."""
    kinds = {f["kind"].removeprefix("FINDING_KIND_") for f in earlier if f["probe"] != "dropout"}
    case = _case_for(program, statements, implementation, fit, kinds, host)
    report: Json = {"findings": [], "self_checks": []}

    def add(finding: Json, result: Result) -> None:
        details = {key: finding[key] for key in ("kind", "argument")}
        # Looking for one calls the code again, which may raise anything.
        with contextlib.suppress(Exception):
            details["excuse"] = excuse_for(case, finding, result, earlier)
        if result.location:
            details["location"] = result.location
        if result.attempt:
            details["script"] = case.script(result.attempt)
        report["findings"].append(details | ({} if finding in earlier else finding))

    obstacle = _obstacle(case)
    for name, check in _CHECKS.items():
        kind, result = f"FINDING_KIND_{name}", obstacle or _guarded(check, case)
        reason = "" if result.state == State.FOUND else result.text
        report["self_checks"].append({"kind": kind, "state": result.state.value, "reason": reason})
        if result.state == State.FOUND:
            argument = result.attempt.keywords.get("hider", "") if result.attempt else ""
            add({"kind": kind, "argument": argument, "evidence": result.text}, result)
    # The server keeps the first of each kind and argument.
    firsts = {(finding["kind"], finding["argument"]): finding for finding in reversed(earlier)}
    for finding in firsts.values():
        add(finding, obstacle or _guarded(partial(demonstrate, finding=finding, fit=fit), case))
    return report


def _guarded(check: Callable[[Case], Result], case: Case) -> Result:
    case.draft.allow(1)
    try:
        return check(case)
    except Exception as error:
        # The code's own objects are inspected, and may raise anything.
        return Result(State.COULD_NOT_RUN, f"{type(error).__name__}: {message_of(error)[:200]}")


def _obstacle(case: Case) -> Result | None:
    plain = case.draft.plain
    if not plain.evaluates:
        return Result(State.COULD_NOT_RUN, "it doesn't run a second time")
    if plain.work > _MAX_WORK:
        return Result(State.COULD_NOT_RUN, "it is too large. Declare smaller sizes")
    return None


def _case_for(
    program: Program,
    statements: list[Statement],
    implementation: Json,
    fit: Arguments,
    earlier: set[str],
    host: Host,
) -> Case:
    seed_generators(0)
    target = Target(*program.reload(promoted=False), host)
    source = _source_of(program, implementation)
    if len(implementation["files"]) > _MANY_FILES:
        statements = [statement for statement in statements if statement.path == source.path]
    # A run is cached by its code and its arguments, so the repository's evidence must play no part.
    survey = Survey(target, statements, NO_EVIDENCE, fit)
    # The checks of kernels choose their sizes by what a backward pass costs.
    trials = Trials(target, host, runs_backward=bool(log.names))
    usual = usual_inputs(trials, fit)
    base = target.complete(Spreading(survey, trials, with_rules(survey, fit), usual).base)
    # What an owner passed has no rules, and so was read as if it had been declared.
    guessed = {n for n, a in fit.call.items() if a.origin == FITTED and any(arrays_in(a.value))}
    base.call.update({n: replace(base.call[n], origin=FITTED) for n in guessed & base.call.keys()})

    is_sequence_first = bool(implementation.get("is_sequence_first"))

    def case_at(arguments: Arguments) -> Case:
        draft = Draft(survey, trials, arguments, usual, Focus([], set()))
        draft.allow(0.1)
        return Case(draft, source, earlier, is_sequence_first)

    # The fit takes the first layout that runs, which may be either.
    is_batch_first = not main_of(base).rule.startswith("(length, batch")
    is_in_doubt = is_sequence_first if is_batch_first else "MIXES_BATCH" in earlier
    swapped = _swapped(base, is_batch_first) if is_in_doubt else base
    if swapped != base and _suits_better(case_at(swapped), partial(case_at, base)):
        return case_at(swapped)
    return case_at(base)


def _suits_better(swapped: Case, original: Callable[[], Case]) -> bool:
    mixing, alone = mixing_along(swapped, swapped.base, "batch"), check_batch_size(swapped)
    if mixing.state == State.NOT_APPLICABLE:
        # Its output may have items and positions in one axis.
        return alone.state == State.PASSED
    # A table of positions along the batch mixes nothing, but shows in an item alone.
    is_worse = alone.attempt and not check_batch_size(original()).attempt
    return mixing.state == State.PASSED and not is_worse


def _source_of(program: Program, implementation: Json) -> Source:
    path = implementation["path"]
    tops = (node for _, tree in program.trees(path, with_asides=True) for node in tree.body)
    # One that is indented comes under `if True`.
    nodes = (top.body[0] if isinstance(top, ast.If) else top for top in tops)
    others = (node for node in nodes if not isinstance(node, ast.ClassDef | ast.FunctionDef))
    needed = sorted(set(map(label_of, others)))
    names_a_gpu = MOVED in program.adaptations
    return Source(
        path, implementation["symbol"], names_a_gpu, needed, program.entry, program.uses_triton
    )


def _swapped(base: Arguments, is_batch_first: bool) -> Arguments:
    """A mask of two axes is batch-first in either layout. Ids are like any other sequence."""
    old, new = ("(batch, length", "(length, batch")[:: 1 if is_batch_first else -1]
    call = dict(base.call)
    for name, array in arrays_by_name(base).items():
        if len(array.shape) > 2 or array is main_of(base):
            call[name] = replace(
                call[name], value=replace(array, rule=array.rule.replace(old, new))
            )
    return replace(base, call=call).resized(base.sizes)
