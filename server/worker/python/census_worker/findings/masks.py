"""The ways in which code may want to be told what to hide. Each is a rule."""

import re
from collections.abc import Iterator

from census_worker.arguments import arrays_in
from census_worker.findings.case import Case
from census_worker.fit.roles import ArrayRole
from census_worker.fit.slot import Slot

KEYS_AND_VALUES = re.compile(r"[kv]|keys?|values?")
OF_ANOTHER_SEQUENCE = re.compile(r"context|ctx|mem|enc|cross|cond|text|key_value|(^|_)kv(_|$)")
# Its positions are heads, or frequencies, or it says which tokens to predict.
NOT_OF_POSITIONS = re.compile(r"head|freq|channel|feature|masked|mask_(ratio|prob|token|value)")
_HIDING = (ArrayRole.MASK, ArrayRole.LENGTHS)
_PADDING_VIEWS = [
    "",
    "[:, None, None]",
    "[:, None]",
    "[:, :, None]",
    "[:, None, None].expand(-1, 1, length, -1)",
    "[:, None].expand(-1, length, -1)",
    ".T",
    # One for all items, by the shortest.
    "[-1].expand(length, -1)",
]


def mask_slots(case: Case) -> list[Slot]:
    settings = {slot.name for slot in case.survey.settings() if slot.default is not None}
    return [
        slot
        for slot in case.survey.slots.call.values()
        if slot.array_role == ArrayRole.MASK
        and slot.name not in settings
        and not NOT_OF_POSITIONS.search(slot.name)
    ]


def encodings(keeps: str, name: str) -> list[str]:
    """For a boolean array that is true where a position is kept. Likeliest first."""
    booleans = [keeps, f"~{keeps}"][:: -1 if re.search("pad|ignore", name) else 1]
    floats = [f"{rule}.to(torch.get_default_dtype())" for rule in booleans]
    return [*booleans, f"torch.where({keeps}, 0.0, -10000.0)", *floats, f"{keeps}.long()"]


def paddings(slot: Slot) -> Iterator[str]:
    """With `{lengths}` for a list, and `{flip}` for what turns the positions round."""
    if slot.array_role == ArrayRole.LENGTHS:
        yield from ("torch.tensor({lengths})", "{lengths}")
        return
    keeps = "(torch.arange(length){flip} < torch.tensor({lengths})[:, None])"
    for view in _PADDING_VIEWS:
        yield from encodings(keeps + view, slot.name)


def causal_masks(slot: Slot, diagonal: str = "{start}") -> Iterator[str]:
    """With `{start}` for the number of positions that came before."""
    keeps = f"torch.ones(length, {{start}} + length, dtype=torch.bool).tril({diagonal})"
    for view in ("", ".expand(batch, 1, -1, -1)", ".expand(batch, -1, -1)"):
        yield from encodings(keeps + view, slot.name)[:4]


def is_for_an_absent_array(case: Case, name: str) -> bool:
    """As `context_mask` is while `context` is None."""
    stem = re.sub(r"_?(key_padding_|attn_|attention_|pad(ding)?_)?(masks?|lens|lengths)$", "", name)
    others = (s for s in case.survey.slots.call.values() if s.array_role not in _HIDING)
    own = [
        slot
        for slot in others
        if stem not in ("", "attn", "attention") and slot.name.startswith(stem)
    ]
    arrays = (case.base.call.get(slot.name) for slot in own)
    return bool(own) and not any(item and any(arrays_in(item.value)) for item in arrays)
