"""Combines departures until the statements that are wanted have run."""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from census_worker.comparison.draft import Draft
from census_worker.comparison.focus import Focus
from census_worker.comparison.options import departures_of, together
from census_worker.comparison.probes import Probe, fitted, sum_of
from census_worker.comparison.refitting import Refitting
from census_worker.comparison.statements import Statement
from census_worker.comparison.survey import is_rate, setting, value_of
from census_worker.submitted import ROOT

_MAX_TRIALS = 120
_MAX_TRIALS_FOR_CHANGES = 500
_TRIALS_PER_BRANCH = 32
# A changed statement that no probe runs fails the check.
_TRIALS_PER_CHANGED_BRANCH = 44
_FURTHER_VALUES = 12
_COMPANIONS = 14
_MAX_HOSTS = 3
_OPTIONS_PER_WAY = 6
_FEW_STEPS = 4
_MAX_OPERAND_TRIALS = 8


def plan_combinations(draft: Draft, refitting: Refitting, may_invent: bool) -> None:
    """Works inwards, from the branches whose tests have run."""
    given_up: set[Statement] = set()
    left = _MAX_TRIALS_FOR_CHANGES if draft.focus.changed else _MAX_TRIALS
    per_branch = _TRIALS_PER_CHANGED_BRANCH if draft.focus.changed else _TRIALS_PER_BRANCH
    while left > 0 and not draft.is_spent:
        branch = next((s for s in _branches(draft) if s not in given_up), None)
        if branch is None:
            return
        given_up.add(branch)
        left -= 1
        close: list[Probe] = []
        attempts = itertools.islice(_attempts(draft, branch, may_invent), per_branch)
        refitted = refitting.of_departures(close)
        for probe in itertools.chain(attempts, _with_company(draft, close), refitted):
            left -= 1
            trial = draft.trial(probe)
            if branch.is_among(trial.lines) and draft.works(probe):
                draft.keep(probe)
                break
            if branch.is_among(trial.touched):
                close.append(probe)


def _with_company(draft: Draft, close: list[Probe]) -> Iterator[Probe]:
    """For those that reach a branch and then raise, as for want of other sizes or another norm."""
    kept = [probe for probe, _ in draft.kept if probe.inputs == draft.usual and not probe.declared]
    sized = [probe for probe in kept if probe.sizes and not probe.settings]
    single = [probe for probe in kept if len(probe.settings) == 1]
    for probe in sorted(close, key=lambda p: len(p.settings))[: 2 if draft.focus.changed else 0]:
        others = (other for other in (*sized[:5], *single) if not other.settings & probe.settings)
        yield from (probe | other for other in itertools.islice(others, _COMPANIONS))


def plan_ways_with_options(draft: Draft, options: list[Probe]) -> None:
    """Code that the base doesn't reach meets the options too, as the code that it reaches does."""
    aside = [s for s in draft.focus.changed if not s.is_among(draft.plain.lines)]
    ways: dict[tuple[str, ...], Probe] = {}
    for probe, trial in draft.kept:
        methods = tuple(call.method for call in probe.calls)
        # With no other version, as for a lock, any method may be the one that changes.
        leads = any(s.is_among(trial.lines) for s in aside) if draft.focus.known else any(methods)
        if leads and not probe.declared:
            ways.setdefault(methods, probe)
    nearest = sorted(options, key=draft.focus.distance_of)
    for way in list(ways.values())[:_MAX_HOSTS]:
        probe = together(draft, [way, *nearest])
        draft.keep_first([replace(probe, name=f"{way.name}, many options")])


def plan_ways_with_each_option(draft: Draft, options: list[Probe]) -> None:
    """The way to a changed line, with each option that the line depends on.

    Many options at once may undo each other, or leave no room for the one that tells.
    """
    aside = [s for s in draft.focus.changed if not s.is_among(draft.plain.lines)]
    plain = [(p, trial) for p, trial in draft.kept if p.inputs == draft.usual and not p.declared]
    ways: dict[str, tuple[Statement, Probe]] = {}
    for statement in aside:
        if way := next((probe for probe, trial in plain if statement.is_among(trial.lines)), None):
            ways.setdefault(way.name, (statement, way))
    for statement, way in list(ways.values())[:_MAX_HOSTS]:
        focus = draft.focus.on(statement)
        near = (p for p in options if focus.is_near(p) and p.settings.isdisjoint(way.settings))
        for option in sorted(near, key=focus.distance_of)[:_OPTIONS_PER_WAY]:
            if statement.is_among(draft.trial(way | option).lines):
                draft.keep_first([way | option])


def plan_operands(draft: Draft, singles: list[Probe]) -> None:
    """In `a and b`, varies `b` under the departure that lets it be tested at all."""
    for probe in itertools.islice(_operand_attempts(draft, singles), _MAX_OPERAND_TRIALS):
        draft.keep_first([probe])


def _operand_attempts(draft: Draft, singles: list[Probe]) -> Iterator[Probe]:
    kept = [(probe, draft.trial(probe)) for probe in singles]
    departures = [*singles, *draft.spare]
    for arm in sorted(draft.survey.statements, key=lambda s: s.path != draft.survey.path):
        if not arm.arm or arm.is_among(draft.plain.lines) or not _is_operand(arm):
            continue
        if host := next((probe for probe, trial in kept if arm.is_among(trial.lines)), None):
            slots = (s for s in draft.survey.settings() if not arm.words.isdisjoint(s.names))
            named = {".".join(slot.path) for slot in slots} - host.settings
            others = (
                p for p in departures if p.settings & named and not p.settings & host.settings
            )
            yield from (host | other for other in itertools.islice(others, 2))


def _is_operand(arm: Statement) -> bool:
    nodes = arm.parent.nodes if arm.parent else []
    return any(part in n.values for n in nodes if isinstance(n, ast.BoolOp) for part in arm.header)


def _branches(draft: Draft) -> Iterator[Statement]:
    """For each wanted statement, where the way to it ends in a function that has run."""
    statements, known = draft.survey.statements, draft.focus.known
    entered = {(s.path, s.scope) for s in statements if s.is_among(draft.lines)}
    unreached = draft.unreached()
    openers = {(s.path, s.block): s for s in reversed(unreached)}
    wanted = [s for s in unreached if s.key not in known]
    # A function that never ran waits for the branch that calls it.
    callees = {s.function for s in wanted if (s.path, s.scope) not in entered}
    wanted += (s for s in unreached if s.key in known and not s.words.isdisjoint(callees))
    for statement in sorted(wanted, key=lambda s: s.path != draft.survey.path):
        if (statement.path, statement.scope) in entered:
            while statement.parent and not statement.parent.is_among(draft.lines):
                statement = statement.parent
            yield openers.get((statement.path, statement.block), statement)


def _attempts(draft: Draft, branch: Statement, may_invent: bool) -> Iterator[Probe]:
    around = [
        s for s in draft.survey.statements if (s.path, s.scope) == (branch.path, branch.scope)
    ]
    gates = [branch.parent] if branch.parent else [s for s in around if s.line < branch.line]
    # What sets arguments without needing them is no departure, but the way back to the fit.
    plain = [
        (probe, trial)
        for probe, trial in draft.kept
        if probe.inputs == draft.usual and not probe.declared and (probe.needs or not probe.init)
    ]
    hosts = [probe for probe, trial in plain if any(s.is_among(trial.lines) for s in gates)]
    if not hosts:
        return
    # An `elif` also depends on the tests before it, and the end of a function on its returns.
    tests = [*branch.ancestors(), *(s for s in around if s.line < branch.line and s.is_compound)]
    departures = [*draft.spare, *(probe for probe, _ in plain[1:])]
    if may_invent:
        departures += _other_strings(draft)
    near = _related(draft, departures, tests[:1])
    far = [probe for probe in _related(draft, departures, tests) if probe not in near]
    focus = draft.focus.on(branch)
    # An `elif` that has not been tested yet has the string that leads past the tests before it.
    near[:0] = _strings_of_tests(draft, [branch] * branch.is_compound + tests[:1], focus)
    lone = (probe for probe in departures if probe not in near + far and focus.is_near(probe))
    upstream = sorted(lone, key=lambda probe: (len(probe.settings) > 1, focus.distance_of(probe)))
    # A departure may raise for want of another, which its error names.
    mended = (
        (hosts[0], p, other)
        for p in near[:3]
        for other in _named_by_error(draft, p, departures)[:2]
    )
    sized = [probe for probe in departures if probe.sizes and not probe.settings]
    optional = [probe for probe in departures if len(probe.settings) == 1 and probe not in near]
    # A host that gets further than the base has set something that the branch needs.
    hosts = hosts[:1] if hosts[0] is plain[0][0] else hosts[:_MAX_HOSTS]
    groups = itertools.chain(
        itertools.product(hosts, near),
        itertools.product(hosts[:1], upstream[:6]),
        mended,
        itertools.product(hosts[:1], _further_values(draft, focus) if draft.focus.changed else ()),
        ((hosts[0], *pair) for pair in itertools.combinations(near[:6], 2)),
        ((hosts[0], *pair) for pair in itertools.product(near[:3], far[:4])),
        ((hosts[0], *triple) for triple in itertools.combinations(near[:5], 3)),
        ((hosts[0], *pair) for pair in itertools.combinations([*near[:1], *upstream[:4]], 2)),
        itertools.product(hosts[:1], far),
        # A test may read what another function made of the arguments.
        itertools.product(hosts[:1] if hosts[0] is not plain[0][0] else [], optional),
        itertools.product(hosts[:1], sized),
        # A departure may raise for want of an array.
        itertools.product(
            [p for p in near if p in draft.spare], [p for p in departures if p.calls]
        ),
    )
    for group in groups:
        parts = [probe for probe in group if probe is not plain[0][0]]
        is_untried = parts and (parts[0] in draft.spare or parts[0] not in departures)
        is_new = len(parts) > 1 or is_untried or may_invent
        if is_new and len(set(map(id, parts))) == len(parts):
            yield sum_of(parts)


def _further_values(draft: Draft, focus: Focus) -> list[Probe]:
    """An option has a probe for its first other value that runs, and the test may want another."""
    near = (s for s in draft.survey.settings() if focus.distance(s.names) <= _FEW_STEPS)
    by_slot = []
    for slot in sorted(near, key=lambda slot: focus.distance(slot.names))[:_FEW_STEPS]:
        value = value_of(slot, draft.base)
        probes = [probe for some in departures_of(draft, slot) for probe in some[1:]]
        if type(value) is float and not is_rate(slot, value):
            # A ratio near 1 may be rounded to no change.
            probes[:0] = (setting(slot, repr(number)) for number in (4.0, 0.1))
        by_slot.append(probes)
    in_turn = itertools.chain(*itertools.zip_longest(*by_slot))
    return list(filter(None, in_turn))[:_FURTHER_VALUES]


def _named_by_error(draft: Draft, probe: Probe, departures: list[Probe]) -> list[Probe]:
    words = set(re.findall(r"\w+", draft.trial(probe).complaint))
    return [p for p in departures if p.settings != probe.settings and p.names & words]


def _related(draft: Draft, departures: list[Probe], tests: list[Statement]) -> list[Probe]:
    """Those that set an argument which the tests name, or depend on."""
    words = {word for test in tests for word in test.words}
    suspects = draft.survey.analysis.suspects
    paths = {path for test in tests for path in suspects.get((ROOT + test.path, test.line), ())}
    named = {".".join(s.path) for s in draft.survey.slots.walk() if words.intersection(s.names)}
    names = named | {".".join(path) for path in paths}
    # A method's arguments have no slots, and are known by their names alone.
    of_methods = (p for p in departures if any(call.method for call in p.calls))
    named |= {name for p in of_methods for name in p.needs if name.partition(".")[2] in words}
    found = [p for p in departures if p.settings & names or not named.isdisjoint(p.needs)]
    return sorted(found, key=lambda probe: (not probe.settings & named, len(probe.settings)))


def _strings_of_tests(draft: Draft, tests: list[Statement], focus: Focus) -> Iterator[Probe]:
    """An option may come to a test under another name, as the item of a loop."""
    constants = [node for test in tests for node in test.nodes if type(node) is ast.Constant]
    strings = [repr(node.value) for node in constants if type(node.value) is str]
    for slot in draft.survey.settings() if strings else ():
        if isinstance(value_of(slot, draft.base), str) and focus.distance(slot.names) <= _FEW_STEPS:
            probes = (setting(slot, s) for s in strings if s not in draft.survey.choices(slot))
            yield from (replace(probe, needs=probe.needs[:1]) for probe in probes)


def _other_strings(draft: Draft) -> Iterator[Probe]:
    """For the `else` after the choices. Only new code gets these, since a later version may refuse."""
    for slot in draft.survey.settings():
        if isinstance(value_of(slot, draft.base), str):
            yield replace(setting(slot, "'other'"), needs=(".".join(slot.path),))
    for probe in [probe for probe, _ in draft.kept if len(probe.settings) == 1]:
        for call in (call for call in probe.calls if call.method):
            for name, item in call.arguments.items():
                if getattr(item.value, "text", "").startswith("'"):
                    other = replace(call, arguments={name: fitted("'other'")})
                    needs = (*probe.needs, f"{call.method}.{name}")
                    yield Probe(f"{call.method}({name}='other')", calls=(other,), needs=needs)
