"""The probe that loads a checkpoint in the older layout which the code's load hooks convert."""

import contextlib
import re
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

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(key, *default) if key in self or not default else default[0]


def plan_older_checkpoint(draft: Draft) -> None:
    """It has the instance's own values, and as a plain dict it has no versions."""
    names = {s.function for s in draft.survey.statements} | draft.survey.words
    if not (draft.plain.evaluates and any(map(_HOOK.fullmatch, names))):
        return
    target = draft.survey.target
    instance = target.construct(target.evaluate(draft.base.init), draft.base)
    if not (isinstance(instance, torch.nn.Module) and (keys := instance.state_dict())):
        return
    renamed, dropped = _older_layout(instance)
    # Only the outermost module has the longest key.
    is_outermost = f"{max(keys, key=len)!r} in m.state_dict()"
    entries = "{older.get(k, k): v.clone() for k, v in m.state_dict().items()}"
    extra = f"dict.fromkeys({dropped}, torch.tensor(0))"
    load = f"lambda m, older={renamed}: {is_outermost} and m.load_state_dict({entries} | {extra})"
    calls = (Call("apply", {"fn": fitted(load)}), Call())
    probe = Probe("an older checkpoint", calls=calls, evaluation_only=True)
    if draft.works(probe):
        draft.required.add(len(draft.kept))
        draft.keep(probe)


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
