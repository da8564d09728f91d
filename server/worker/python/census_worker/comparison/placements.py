"""The probes of the options `dtype` and `device`, which float64 on a CPU would hide."""

from collections.abc import Callable
from dataclasses import replace

import torch

from census_worker.comparison.draft import Draft
from census_worker.comparison.probes import Call, Precision, Probe, fitted
from census_worker.comparison.survey import setting
from census_worker.fit.roles import Role
from census_worker.fit.slot import Slot

_DTYPE = "torch.bfloat16"
# Every machine has this device. It holds no values, so an instance there is never called.
_DEVICE = "'meta'"


def plan_placements(draft: Draft) -> None:
    if not draft.plain.evaluates:
        return
    for slot in draft.survey.slots.init.values():
        if slot.role == Role.DTYPE:
            narrow = _placed(draft, slot, _DTYPE, lambda dtype, _: dtype == torch.bfloat16)
            _plan_weights(draft, slot, _DTYPE, narrow, "t.dtype == torch.float32")
        elif slot.role == Role.DEVICE:
            moved = _placed(draft, slot, _DEVICE, lambda _, device: device == "meta")
            _plan_weights(draft, slot, _DEVICE, moved, "not t.is_meta")
    for slot in draft.survey.slots.call.values():
        if slot.role == Role.DTYPE and draft.works(probe := setting(slot, _DTYPE)):
            draft.keep(replace(probe, precision=Precision.FLOAT32, evaluation_only=True))


def _placed(
    draft: Draft, slot: Slot, value: str, follows: Callable[[torch.dtype, str], bool]
) -> tuple[str, ...]:
    """The endings of the names of the parameters and buffers that follow the option."""
    placements = draft.trial(replace(setting(slot, value), evaluation_only=True)).placements
    others = {_ending(name) for name, place in placements.items() if not follows(*place)}
    names = (name for name, place in placements.items() if follows(*place))
    return tuple(sorted({f" {n}" if _ending(n) in others else _ending(n) for n in names}))


def _ending(name: str) -> str:
    return f".{name.rpartition('.')[2]}" if "." in name else f" {name}"


def _plan_weights(
    draft: Draft, slot: Slot, value: str, endings: tuple[str, ...], test: str
) -> None:
    """The probe builds a second instance, and raises if one of those passes `test` there."""
    strays = (
        f"[n for m in [rebuilt({slot.name}={value})]"
        " for n, t in (*m.named_parameters(), *m.named_buffers())"
        f" if (' ' + n).endswith({endings!r}) and {test}]"
    )
    check = f"(lambda n: torch._assert(not n, f'{slot.name} does not reach {{n}}'))({strays})"
    probe = Probe(
        f"{slot.name}={value}",
        calls=(Call("apply", {"fn": fitted(f"{check} or id")}), Call()),
        precision=Precision.FLOAT32 if slot.role == Role.DTYPE else Precision.FLOAT64,
        evaluation_only=True,
        needs=(f"init.{slot.name}",),
    )
    if endings and draft.works(probe):
        draft.keep(probe)
