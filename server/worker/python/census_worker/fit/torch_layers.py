"""torch's own layers, for a constructor that makes one, or wraps one and reads its weight."""

import inspect
from functools import cache

import torch

from census_worker.fit.roles import Role
from census_worker.fit.slot import Slot

_RULES = {
    "Linear": "width, 2 * width",
    "Conv2d": "width, 2 * width, 3, padding=1",
    "BatchNorm2d": "width",
    "Embedding": "64, width",
    "LayerNorm": "width",
    "Conv1d": "width, 2 * width, 3, padding=1",
    "BatchNorm1d": "width",
    "MultiheadAttention": "width, heads, batch_first=True",
}
# A config has none of these, though it may have any other attribute of a layer.
_ONLY_OF_LAYERS = {"weight", "running_mean", "in_proj_weight"}


def layers_for(slot: Slot) -> list[str]:
    """The one that its annotation names, or those that have all that the code reads."""
    read = slot.usage.fields.keys()
    names = [name for name in _RULES if slot.annotation.endswith(f"nn.{name}")]
    if not names and read & _ONLY_OF_LAYERS and slot.role != Role.CONFIG:
        names = [name for name in _RULES if read <= _attributes_of(name)][:2]
    return [f"nn.{name}({_RULES[name]})" for name in names if slot.path[0] == "init"]


def refuses_its_keywords(rule: str, slot: Slot) -> bool:
    """Whether the rule names a class of torch's that can't be constructed as the slot is called."""
    layer = getattr(torch.nn, rule.removeprefix("nn."), None)
    return layer is not None and not slot.usage.keywords <= {*inspect.signature(layer).parameters}


@cache
def _attributes_of(name: str) -> frozenset[str]:
    with torch.device("meta"):
        layer = eval(f"nn.{name}({_RULES[name]})", {"nn": torch.nn, "width": 2, "heads": 1})
    return frozenset(dir(layer))
