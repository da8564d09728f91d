"""Fits the modules that a constructor takes, each by itself, and then the class around them."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

from census_worker.arguments import DEFAULT, Arguments, Python, evaluate_text
from census_worker.failures import Refusal
from census_worker.fit.layouts import Layout
from census_worker.fit.search import Search
from census_worker.fit.usage import Analysis, Sign
from census_worker.host import Host
from census_worker.scan.evidence import Evidence, Part
from census_worker.target import Target

# A part with its arguments as a rule, and the input that it ran on. A class has no input.
type _Fitted = tuple[str, Layout | None]


def fit(target: Target, declared: Arguments, evidence: Evidence, host: Host) -> Arguments:
    """Raises Refusal with the furthest attempt of the likeliest search."""
    return _finished_search(target, declared, evidence, host)[0]


def _finished_search(
    target: Target, declared: Arguments, evidence: Evidence, host: Host
) -> tuple[Arguments, Search]:
    refusals = []
    for parts in _choices_of_parts(target, declared, evidence, host):
        rules = {name: rule for name, (rule, _) in parts.items()}
        search = Search(target, declared, evidence, host, rules)
        try:
            return search.run([layout for _, layout in parts.values() if layout]), search
        except Refusal as refusal:
            refusals.append(refusal)
            if refusal.answer["outcome"] == "OUTCOME_MISSING_DEPENDENCY":
                break
    raise refusals[0]


def _choices_of_parts(
    target: Target, declared: Arguments, evidence: Evidence, host: Host
) -> Iterator[dict[str, _Fitted]]:
    """The empty choice leaves them to stand-ins such as `nn.Identity()`."""
    names = [n for n in evidence.get("wanted", {}) if n in target.init and n not in declared.init]
    usage = Analysis(target).usage if names else {}
    wanted = {name: evidence["wanted"][name] for name in names}
    classes = {
        name
        for name in names
        if usage["init", name].signs & {Sign.FACTORY, Sign.APPLIED} == {Sign.FACTORY}
    }
    needs_parts = bool(classes) or any(want["is_certain"] for want in wanted.values())
    if not needs_parts:
        yield {}
    candidates = (
        _each_fitted(want["parts"], name in classes, target, host) for name, want in wanted.items()
    )
    chosen: dict[str, _Fitted] = {}
    for turn in itertools.zip_longest(*candidates):
        chosen = chosen | {name: part for name, part in zip(names, turn, strict=True) if part}
        yield chosen
    if needs_parts:
        yield {}


def _each_fitted(parts: list[Part], as_class: bool, owner: Target, host: Host) -> Iterator[_Fitted]:
    for part in parts:
        if as_class:
            yield part["expression"], None
        elif fitted := _fitted(part, owner, host):
            yield fitted


def _fitted(part: Part, owner: Target, host: Host) -> _Fitted | None:
    # A job that hits a limit reports the last arguments that were sent, which must be its own.
    host = replace(host, send=lambda message: None)
    evidence = Evidence(sites=[], instance_sites=[], settings={}, wanted=part["wanted"])
    with contextlib.suppress(Exception):
        cls = evaluate_text(part["expression"], owner.namespace, {})
        target = Target(cls, owner.namespace, host)
        arguments, search = _finished_search(target, Arguments(), evidence, host)
        keywords = [
            f"{name}={item.value.rule or item.value.text}"
            for name, item in arguments.init.items()
            if item.origin != DEFAULT and isinstance(item.value, Python)
        ]
        if "*" not in arguments.init:
            return f"{part['expression']}({', '.join(keywords)})", search.layout
    return None
