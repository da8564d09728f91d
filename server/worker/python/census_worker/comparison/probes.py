"""PlannedProbe and PlannedCall, as in probe.proto."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from census_worker.arguments import (
    FITTED,
    Argument,
    Python,
    Sizes,
    Value,
    named_from_json,
    named_to_json,
)
from census_worker.host import Json


class Inputs(StrEnum):
    NORMAL = "INPUTS_UNSPECIFIED"
    LARGE = "INPUTS_LARGE"
    SMALL = "INPUTS_SMALL"
    ZEROS = "INPUTS_ZEROS"
    TIES = "INPUTS_TIES"
    STRIDED = "INPUTS_STRIDED"
    OUTLIERS = "INPUTS_OUTLIERS"
    PROBABILITIES = "INPUTS_PROBABILITIES"


class Precision(StrEnum):
    FLOAT64 = "PRECISION_UNSPECIFIED"
    FLOAT32 = "PRECISION_FLOAT32"
    FLOAT16 = "PRECISION_FLOAT16"
    BFLOAT16 = "PRECISION_BFLOAT16"


@dataclass(frozen=True)
class Call:
    method: str = ""
    arguments: dict[str, Argument] = field(default_factory=dict)
    sizes: Sizes = field(default_factory=dict)


@dataclass(frozen=True)
class Probe:
    name: str = ""
    sizes: Sizes = field(default_factory=dict)
    init: dict[str, Argument] = field(default_factory=dict)
    calls: tuple[Call, ...] = ()
    inputs: Inputs = Inputs.NORMAL
    precision: Precision = Precision.FLOAT64
    evaluation_only: bool = False
    needs: tuple[str, ...] = ()
    declared: bool = False

    @staticmethod
    def from_json(message: Json) -> "Probe":
        calls = (
            Call(c.get("method", ""), named_from_json(c.get("arguments", [])), c.get("sizes", {}))
            for c in message.get("calls", [])
        )
        return Probe(
            message.get("name", ""),
            message.get("sizes", {}),
            named_from_json(message.get("init", [])),
            tuple(calls),
            Inputs(message.get("inputs", Inputs.NORMAL)),
            Precision(message.get("precision", Precision.FLOAT64)),
            message.get("evaluation_only", False),
            tuple(message.get("needs", [])),
            message.get("declared", False),
        )

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "sizes": dict(self.sizes),
            "init": named_to_json(self.init),
            "calls": [
                {"method": c.method, "arguments": named_to_json(c.arguments), "sizes": {**c.sizes}}
                for c in self.calls
            ],
            "inputs": self.inputs.value,
            "precision": self.precision.value,
            "evaluation_only": self.evaluation_only,
            "needs": list(self.needs),
            "declared": self.declared,
        }

    @property
    def settings(self) -> set[str]:
        """The arguments that it sets, as "init.dim" or "call.mask"."""
        passed = (f"{call.method or 'call'}.{n}" for call in self.calls for n in call.arguments)
        return {*(f"init.{name}" for name in self.init), *passed}

    @property
    def names(self) -> set[str]:
        """Of those arguments, as the code has them."""
        return {setting.rpartition(".")[2] for setting in self.settings}

    def __or__(self, other: "Probe") -> "Probe":
        """Both departures at once. Where they disagree, the other wins."""
        longer, shorter = self.calls, other.calls
        if len(shorter) > len(longer) or any(call.method for call in shorter) or not longer:
            longer, shorter = shorter, longer
        shared = {call.method: call.arguments for call in reversed(shorter)}
        calls = []
        for call in longer:
            own, others = call.arguments, shared.get(call.method, {})
            merged = own | others if shorter is other.calls else others | own
            calls.append(replace(call, arguments=merged))
        return Probe(
            ", ".join(filter(None, (self.name, other.name))),
            {**self.sizes, **other.sizes},
            self.init | other.init,
            tuple(calls),
            self.inputs if other.inputs == Inputs.NORMAL else other.inputs,
            self.precision if other.precision == Precision.FLOAT64 else other.precision,
            self.evaluation_only or other.evaluation_only,
            tuple(dict.fromkeys((*self.needs, *other.needs))),
        )


def sum_of(probes: Iterable[Probe]) -> Probe:
    total = Probe()
    for probe in probes:
        total |= probe
    return total


def fitted(value: Value | str) -> Argument:
    """A string is a rule: Python that may name the sizes."""
    return Argument(Python(value, value) if isinstance(value, str) else value, FITTED)


def passing(name: str, argument: Argument, title: str) -> Probe:
    """The probe that departs in one argument of the call, which both sides must take."""
    return Probe(title, calls=(Call(arguments={name: argument}),), needs=(f"call.{name}",))
