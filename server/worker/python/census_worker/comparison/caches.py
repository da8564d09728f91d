"""The probes that decode in chunks, with a cache that is returned or one that is filled in place."""

import ast
import dataclasses
import inspect
import itertools
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace

from census_worker.arguments import Argument
from census_worker.comparison.arrays import OFFSET, positions_from
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe, fitted, sum_of
from census_worker.comparison.sizes import used_by, with_length
from census_worker.comparison.statements import word_of
from census_worker.comparison.survey import rule_of, setting, value_of
from census_worker.fit.layouts import HEAD
from census_worker.fit.roles import ArrayRole, Role, role_of
from census_worker.fit.slot import Slot
from census_worker.signatures import parse

_STATE = re.compile(r"state|hidden|mem|prev|carry|inference_params|^([hc](x|_?0)?|hc|kv)$")
_ASKS_FOR_STATE = re.compile(r"(use|return|output)_.*(cache|state|kv|mem|past)")
_SCORES = re.compile(r"score|att(n|ention)|weights|prob|^qk$")
_LAYER_NUMBER = re.compile(r"layer_(idx|id|index|num|number)")
# After the base's length, a chunk of several positions and then a single one.
_CHUNKS = (3, 1)
# What the first call names its cache, for the later ones.
_KEPT = "kept_cache"
_MAX_CLASSES = 4
# More positions than the chunks come to.
_ROOM = "64"
# What the constructor of a cache gets.
_BY_ROLE: dict[Role | None, str] = {
    Role.BATCH: "batch",
    Role.MAX_LENGTH: _ROOM,
    Role.LENGTH: _ROOM,
    Role.HEADS: "heads",
    Role.KV_HEADS: "heads",
    Role.HEAD_WIDTH: HEAD,
    Role.WIDTH: "width",
    Role.HIDDEN: "width",
    Role.DEPTH: "4",
    Role.WINDOW: "5",
    Role.DTYPE: "torch.get_default_dtype()",
    Role.DEVICE: "'cpu'",
}
# For code that hands its keys and values to a cache object, whose class is not at hand.
_STAND_IN = (
    "(lambda held: type('Cache', (), {"
    "'get_seq_length': lambda _, layer_idx=0: held[layer_idx][0].shape[-2] if layer_idx in held else 0, "
    "'update': lambda _, k, v, layer_idx=0, *a, **b: held.update({layer_idx: "
    "[torch.cat(p, -2) for p in zip(held[layer_idx], (k, v))] if layer_idx in held else [k, v]}) "
    "or tuple(held[layer_idx])})())({})"
)


def plan_caches(draft: Draft) -> list[Probe]:
    """Returns those in which a later call read what an earlier one left."""
    slots = list(draft.survey.slots.call.values())
    asked, hosts = _hosts(draft)
    found = []
    for slot in state_slots(draft):
        if slot not in asked:
            empties = _empty_caches(draft, slot)
            filled = _plan_filled(draft, hosts, slot, empties)
            starts = [None] if filled else [None, *empties]
            fed = (p for host in hosts for s in starts for p in _returned(draft, host, slot, s))
            found += [draft.keep_first(p for p in fed if _is_read(draft, p, slot)), *filled]
    # A cache inside the instance needs only to be told where it is.
    if any(OFFSET.search(slot.name) for slot in slots) or asked:
        found.append(draft.keep_first(_in_chunks(draft, hosts[0], "decoding in chunks", {}, {})))
    return list(filter(None, found))


def fed_back_in_vain(draft: Draft) -> Iterator[Probe]:
    """For code in which `plan_caches` found none: those that run, though they change nothing."""
    asked, hosts = _hosts(draft)
    slots = [slot for slot in state_slots(draft) if slot not in asked]
    # Code may well pass over half of a state.
    if len(slots) == 1 and slots[0].name in draft.survey.words and not _returns_only_scores(draft):
        fed = (probe for host in hosts for probe in _returned(draft, host, slots[0], None))
        yield from itertools.islice(filter(draft.works, fed), 1)


def _returns_only_scores(draft: Draft) -> bool:
    """Beside its output. Its cache is then filled in some other way."""
    trees = (parsed[0] for parsed in filter(None, map(parse, draft.survey.target.call_functions)))
    values = (node.value for tree in trees for node in ast.walk(tree) if type(node) is ast.Return)
    further = [item for value in values for item in getattr(value, "elts", [])[1:]]
    return bool(further) and all(_SCORES.search(word_of(item)) for item in further)


def _hosts(draft: Draft) -> tuple[list[Slot], list[Probe]]:
    """The flags that ask for a state, and the settings under which to look for one."""
    unset = [s for s in draft.survey.settings() if value_of(s, draft.base) in (False, None)]
    # With None for a default, such a flag may have been taken for an array.
    unset += (slot for slot in draft.survey.slots.arrays if _ASKS_FOR_STATE.match(slot.name))
    asked = [slot for slot in unset if _ASKS_FOR_STATE.search(slot.name)]
    numbers = [s for s in unset if _LAYER_NUMBER.fullmatch(s.name) and s.default is None]
    numbered = sum_of(setting(slot, "0") for slot in numbers)
    return asked, [numbered | sum_of(setting(slot, "True") for slot in asked), Probe()]


def state_slots(draft: Draft) -> list[Slot]:
    """The arguments of the call that may hold what an earlier call left."""
    return [
        slot
        for slot in list(draft.survey.slots.call.values())[1:]
        if slot.array_role == ArrayRole.CACHE or _STATE.search(slot.name)
        if slot.is_array or value_of(slot, draft.base) is None
        if not _ASKS_FOR_STATE.match(slot.name)
    ]


def _returned(draft: Draft, host: Probe, slot: Slot, empty: str | None) -> Iterator[Probe]:
    """Some code returns a cache only if it is given an empty one."""
    first = {slot.name: fitted(empty)} if empty else {}
    trial = draft.trial(host | Probe(calls=(Call(arguments=first),)))
    is_other = empty is None or trial.results != draft.trial(host).results
    for part in _parts(trial.returned) if trial.evaluates and is_other else ():
        yield from _in_chunks(
            draft, host, f"{slot.name} fed back", first, {slot.name: fitted(part)}
        )


def _plan_filled(draft: Draft, hosts: list[Probe], slot: Slot, empties: list[str]) -> list[Probe]:
    """The first kind of cache that the code reads, and any other that reaches more of it."""
    kept: list[Probe] = []
    unread = []
    for empty in empties:
        starts = (host | setting(slot, empty) for host in hosts)
        if not (start := next(filter(draft.works, starts), None)):
            continue
        first, later = ({slot.name: fitted(rule)} for rule in (f"({_KEPT} := {empty})", _KEPT))
        host = replace(start, calls=(Call(arguments=_without(start.calls[0], slot)),))
        probes = _in_chunks(draft, host, f"{slot.name} filled in place", first, later)
        probe = next((probe for probe in probes if _is_read(draft, probe, slot)), None)
        if probe is None:
            unread.append(replace(start, name=f"{slot.name} empty"))
        elif draft.reaches_more(probe) or not kept:
            draft.keep(probe)
            kept.append(probe)
    if not kept:
        draft.keep_first(unread)
    return kept


def _without(call: Call, slot: Slot) -> dict[str, Argument]:
    return {name: item for name, item in call.arguments.items() if name != slot.name}


def _is_read(draft: Draft, probe: Probe, slot: Slot) -> bool:
    """Whether the calls work, and give something else if each starts as the first does."""
    start = {n: item for n, item in probe.calls[0].arguments.items() if n == slot.name}
    calls = (replace(call, arguments=_without(call, slot) | start) for call in probe.calls)
    afresh = replace(probe, calls=tuple(calls))
    return draft.works(probe) and draft.trial(afresh).results != draft.trial(probe).results


def _empty_caches(draft: Draft, slot: Slot) -> list[str]:
    """The expressions for a cache that holds nothing yet, likeliest first."""
    found = list(itertools.islice(_of_classes(draft, slot), _MAX_CLASSES))
    if slot.array_role != ArrayRole.CACHE:
        return [*found, "{}"] if re.search(r"(?i)dict", slot.annotation) else found
    keys = {
        node.slice.value: None
        for statement in draft.survey.statements
        for node in (statement.nodes if slot.name in statement.words else ())
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
        if word_of(node.value) == slot.name and isinstance(node.slice.value, str)
    }
    found += [_STAND_IN] if "update" in draft.survey.words else []
    found += ["{}", repr(keys), "[]", "[None, None]"]
    if slot.is_array and any(OFFSET.search(name) for name in draft.survey.slots.call):
        shapes = (f"heads, {_ROOM}, {HEAD}", f"{_ROOM}, heads, {HEAD}", f"{_ROOM}, width")
        found += (f"torch.zeros(batch, {shape})" for shape in shapes)
    return list(dict.fromkeys(found))


def _of_classes(draft: Draft, slot: Slot) -> Iterator[str]:
    """Of the classes that the file names. One may be abstract, or wrap those that are beside it."""
    annotated = re.findall(r"\w+", slot.annotation)
    for name, cls in draft.survey.target.namespace.items():
        is_own = isinstance(cls, type) and cls.__module__.startswith("submitted_")
        is_named = slot.array_role == ArrayRole.CACHE and name.endswith("Cache")
        if not (isinstance(cls, type) and (is_named or (is_own and name in annotated))):
            continue
        growing = _growing_relative(name, cls)
        spellings = [f"{name}({_required_by(draft, cls)})"]
        spellings += [f"{name}({growing}(), {growing}())", f"{growing}()"] if growing else []
        yield from (rule for rule in spellings if draft.evaluates(rule))


def _growing_relative(name: str, cls: type) -> str:
    """How to name a class of the same module that needs no sizes, since it grows."""
    beside = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    other = next((n for n in beside if re.fullmatch(r"(Dynamic|Growing|Concat)\w*Cache", n)), None)
    if other is None or beside[other] is cls:
        return ""
    return f"__import__('sys').modules[{name}.__module__].{other}"


def _required_by(draft: Draft, cls: type) -> str:
    """The arguments of its constructor. The layer's own of the same name go before guesses."""
    try:
        parameters = inspect.signature(cls).parameters.values()
    except (TypeError, ValueError):
        return ""
    own = draft.survey.slots.init
    rules = {
        p.name: (p.name in own and rule_of(own[p.name], draft.base))
        or _BY_ROLE.get(role_of(p.name), "None")
        for p in parameters
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    return ", ".join(f"{name}={rule}" for name, rule in rules.items())


def _parts(returned: object) -> list[str]:
    """The expressions for what may be the state in a result, likeliest first."""
    if dataclasses.is_dataclass(returned):
        names = [
            f.name for f in dataclasses.fields(returned) if getattr(returned, f.name) is not None
        ]
        return [f"previous.{name}" for name in names[:0:-1]]
    if isinstance(returned, Mapping):
        return [f"previous[{key!r}]" for key in list(returned)[:0:-1] if isinstance(key, str)]
    if isinstance(returned, tuple | list):
        items = [
            f"previous[{i}]" for i in range(1, min(4, len(returned))) if returned[i] is not None
        ]
        return [*items[::-1], "previous[1:]", "previous"]
    return ["previous"]


def _in_chunks(
    draft: Draft, host: Probe, name: str, first: dict[str, Argument], later: dict[str, Argument]
) -> Iterator[Probe]:
    """With the positions counted on if the code takes them, and else as it stands."""
    base = draft.base
    turns = [_CHUNKS, (1, 1)] if "length" in used_by(base) else []
    for lengths, is_told in itertools.product(turns, (True, False)):
        calls, start = [Call(arguments=first)], base.sizes["length"]
        told: dict[str, Argument] = {}
        for length in lengths:
            told = dict(positions_from(draft, start)) if is_told else {}
            calls.append(Call("", later | told, with_length(base, length)))
            start += length
        needs = tuple(f"call.{name}" for name in later | told)
        yield replace(host | Probe(calls=tuple(calls), needs=needs), name=name)
    if later:
        calls = [Call(arguments=first), Call(arguments=later)]
        needs = tuple(f"call.{name}" for name in later)
        yield replace(host | Probe(calls=tuple(calls), needs=needs), name=name)
