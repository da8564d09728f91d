"""The probe that loads a checkpoint in the older layout which the code's load hooks convert."""

import ast
import contextlib
import re
from collections.abc import Iterable
from typing import Any

import torch

from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Probe, fitted

_HOOK = re.compile(r"_load_from_state_dict|_?register_load_state_dict_pre_hook")


class _Asked(dict[str, object]):
    """Notes the keys that a hook looks for in vain."""

    def __init__(self, entries: dict[str, Any]) -> None:
        super().__init__(entries)
        self.missing: dict[str, None] = {}

    def __contains__(self, key: object) -> bool:
        if not (is_there := super().__contains__(key)) and isinstance(key, str):
            self.missing[key] = None
        return is_there

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key) if key in self else default

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(key, *default) if key in self or not default else default[0]


def plan_older_checkpoint(draft: Draft) -> None:
    """It has the instance's own values, and as a plain dict it has no versions."""
    names = {s.function for s in draft.survey.statements} | draft.survey.words
    if not (draft.plain.evaluates and any(map(_HOOK.fullmatch, names))):
        return
    target = draft.survey.target
    instance = target.construct(target.evaluate(draft.base.init), draft.base)
    if not isinstance(instance, torch.nn.Module):
        return
    renamed, dropped = _older_layout(instance)
    replaced = _before_replacing(draft, instance.state_dict())
    # A hook must also work inside a model, where its entries have a prefix.
    candidates = (
        _loading(older, dropped, is_nested)
        for older in (replaced | renamed, renamed)
        for is_nested in (True, False)
        if older or dropped
    )
    if probe := next(filter(draft.works, candidates), None):
        draft.require(probe)


def _loading(older: dict[str, str], dropped: list[str], is_nested: bool) -> Probe:
    entries = f"{{{older}.get(k, k): v.clone() for k, v in m.state_dict().items()}}"
    entries += f" | dict.fromkeys({dropped}, torch.tensor(0))" if dropped else ""
    owner = "nn.ModuleList([m])" if is_nested else "m"
    if is_nested:
        entries = f"{{'0.' + k: v for k, v in ({entries}).items()}}"
    load = f"lambda m, outermost=previous: m is outermost and {owner}.load_state_dict({entries})"
    return Probe(
        "an older checkpoint",
        calls=(Call("eval"), Call("apply", {"fn": fitted(load)}), Call()),
        evaluation_only=True,
        # No version has this feature. So a later one must load what an earlier one did, and not
        # the other way round.
        needs=("older checkpoints",),
    )


def _before_replacing(draft: Draft, keys: Iterable[str]) -> dict[str, str]:
    """For a hook that goes through the keys, as with `key.replace("linear.", "fc.")`."""
    older: dict[str, str] = {}
    hooks = (s for s in draft.survey.statements if re.search("load|hook|remap", s.function))
    for node in (node for statement in hooks for node in statement.nodes):
        match node:
            case ast.Call(
                func=ast.Attribute(attr="replace"),
                args=[ast.Constant(value=str(old)), ast.Constant(value=str(new)), *_],
            ) if new:
                older |= {key: key.replace(new, old, 1) for key in keys if new in key}
    return older


def _older_layout(instance: torch.nn.Module) -> tuple[dict[str, str], list[str]]:
    """The older name of each entry that had another, and the entries that the hooks throw away."""
    renamed: dict[str, str] = {}
    dropped: list[str] = []
    for name, module in instance.named_modules():
        prefix = f"{name}." if name else ""
        # A hook that computes with an entry raises, since only its name is known.
        with contextlib.suppress(Exception):
            own = module.state_dict(prefix=prefix)
            module._load_from_state_dict(asked := _Asked(own), prefix, {}, True, [], [], [])
            markers = {key: torch.tensor(0) for key in asked.missing}
            module._load_from_state_dict(state := own | markers, prefix, {}, True, [], [], [])
            for key, marker in markers.items():
                places = [place for place, entry in state.items() if entry is marker]
                renamed |= {place: key for place in places if place in own}
                dropped += [] if places else [key]
    return renamed, dropped
