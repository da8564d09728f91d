"""The probe that gives layers to a container which the base builds empty."""

import re
from collections.abc import Iterator

from census_worker.arguments import Python, Tuple
from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Probe, fitted
from census_worker.comparison.survey import setting, value_of
from census_worker.fit.slot import Slot

_HOLDS_LAYERS = re.compile(r"(.*_)?(modules|layers|blocks|branches|stages|fns|transforms|experts)")
# They suit any shape, and their order matters.
_PLAIN = ("nn.Tanh()", "nn.Softplus()", "nn.PReLU()")
# For a container that passes further arguments on.
_TOLERANT = tuple(
    f"type('Step', (nn.Module,), {{'forward': lambda self, x, *_, **__: {step}}})()"
    for step in ("x.tanh()", "x.cos()", "x * 3")
)


def plan_layers(draft: Draft) -> list[Probe]:
    empty = (slot for slot in draft.survey.slots.init.values() if _is_empty(draft, slot))
    return list(filter(None, (draft.keep_first(_fillings(slot)) for slot in empty)))


def _is_empty(draft: Draft, slot: Slot) -> bool:
    if slot.name == "*":
        return "*" not in draft.base.init
    is_for_layers = _HOLDS_LAYERS.fullmatch(slot.name) or re.search(r"\[.*Module", slot.annotation)
    is_count = re.search(r"\bint\b", slot.annotation) or re.match(r"n(um)?_", slot.name)
    value = value_of(slot, draft.base)
    return bool(is_for_layers and not is_count) and value in (None, (), [], {})


def _fillings(slot: Slot) -> Iterator[Probe]:
    for layers in (_PLAIN, _TOLERANT):
        if slot.name == "*":
            items = Tuple(tuple(Python(layer, layer) for layer in layers))
            yield setting(slot, fitted(items), "with layers")
        else:
            named = (f"'{name}': {layer}" for name, layer in zip("abc", layers, strict=True))
            for rule in (f"[{', '.join(layers)}]", f"{{{', '.join(named)}}}"):
                yield setting(slot, rule, f"{slot.name} given")
