"""Fits the modules that a constructor takes, each by itself, and then the class around them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from census_worker.arguments import DEFAULT, Arguments, Python, evaluate_text
from census_worker.failures import Refusal
from census_worker.fit.analysis import Analysis
from census_worker.fit.layouts import Layout
from census_worker.fit.search import WORK, Search
from census_worker.fit.usage import Sign, Usage
from census_worker.host import Host
from census_worker.scan.evidence import Evidence, Wanted
from census_worker.target import Target

_HOLDS_SEVERAL = re.compile(r"(Union\[)?([Ll]ist|[Tt]uple|Sequence)\[")


@dataclass(frozen=True)
class _Fitted:
    rule: str
    # The input that it ran on. A class that the owner constructs has none.
    layout: Layout | None = None


class Assembly:
    def __init__(self, host: Host, allowance: int = WORK) -> None:
        """`allowance` is as for Search. No further one starts once they have done twice that."""
        self._host, self._allowance = host, allowance
        # In the units of Attempt.work.
        self.work = 0

    def fit(
        self, target: Target, declared: Arguments, evidence: Evidence
    ) -> tuple[Arguments, Search]:
        """With the search that found them. Raises Refusal with the likeliest one's furthest attempt."""
        return self._fit(target, declared, evidence, self._host)

    def _fit(
        self, target: Target, declared: Arguments, evidence: Evidence, host: Host
    ) -> tuple[Arguments, Search]:
        refusals: list[Refusal] = []
        for parts in self._choices(target, declared, evidence):
            rules = {name: part.rule for name, part in parts.items()}
            search = Search(target, declared, evidence, host, rules, self._allowance)
            try:
                return search.run([p.layout for p in parts.values() if p.layout]), search
            except Refusal as refusal:
                refusals.append(refusal)
            finally:
                self.work += search.work
        raise refusals[0]

    def _is_spent(self) -> bool:
        return self.work > 2 * self._allowance

    def _choices(
        self, target: Target, declared: Arguments, evidence: Evidence
    ) -> Iterator[dict[str, _Fitted]]:
        """The empty choice leaves the parts to placeholders, such as an activation."""
        wanted = {
            name: want
            for name, want in evidence.get("wanted", {}).items()
            if name in target.init and name not in declared.init
        }
        usage = Analysis(target).usage if wanted else {}
        needs_parts = any(
            want["is_certain"] or _takes_a_class(usage["init", name])
            for name, want in wanted.items()
        )
        if not needs_parts:
            yield {}
        candidates = (
            self._candidates(want, target, name, usage["init", name])
            for name, want in wanted.items()
        )
        chosen: dict[str, _Fitted] = {}
        for turn in itertools.zip_longest(*candidates):
            if chosen and self._is_spent():
                break
            chosen = chosen | {name: part for name, part in zip(wanted, turn, strict=True) if part}
            yield chosen
        if needs_parts:
            yield {}

    def _candidates(
        self, want: Wanted, owner: Target, name: str, usage: Usage
    ) -> Iterator[_Fitted]:
        classes = [_Fitted(part["expression"]) for part in want["parts"]]
        if _takes_a_class(usage):
            yield from classes
            return
        # An annotation often names a class where its type is meant.
        if usage.is_behind_a_factory and not (usage.signs or usage.fields):
            yield from classes[:1]
        yield from self._instances(want, owner, name)

    def _instances(self, want: Wanted, owner: Target, name: str) -> Iterator[_Fitted]:
        host = self._host.silent()
        for part in itertools.takewhile(lambda _: not self._is_spent(), want["parts"]):
            evidence = Evidence(sites=[], instance_sites=[], settings={}, wanted=part["wanted"])
            try:
                cls = evaluate_text(part["expression"], owner.namespace, {})
                target = Target(cls, owner.namespace, host)
                arguments, search = self._fit(target, Arguments(), evidence, host)
            except Exception:
                # Whatever is wrong with one candidate, the next may do.
                continue
            if search.returns_its_input:
                continue  # As a base class may, which wouldn't show where it is called.
            rule = f"{part['expression']}({_as_keywords(arguments)})"
            is_list = want.get("is_list") or _HOLDS_SEVERAL.match(str(owner.init[name].annotation))
            yield _Fitted(f"[{rule}, {rule}]" if is_list else rule, search.layout)


def _takes_a_class(usage: Usage) -> bool:
    return usage.signs & {Sign.FACTORY, Sign.APPLIED} == {Sign.FACTORY}


def _as_keywords(arguments: Arguments) -> str:
    return ", ".join(
        f"{name}{'' if name == '*' else '='}{item.value.rule or item.value.text}"
        for name, item in arguments.init.items()
        if item.origin != DEFAULT and isinstance(item.value, Python)
    )
