"""Finds the inputs of a loss that mean something only within a range, though any values run."""

import re
from typing import Any

import torch

from census_worker.fit.provenance import Operand, Provenance
from census_worker.fit.roles import snake
from census_worker.fit.sketch import Input, Place, Sketch, name_of

PROBABILITIES = ".sigmoid()"
# With zeros and ones as hard labels have, and fractions as soft ones have.
TARGETS = ".clamp(0, 1)"
# Each coordinate is above the one before, so they are valid as corners and as a centre with sides.
_BOXES = Input(("batch", "4"), method=".abs().cumsum(-1)")

_SQUASHING = re.compile(r"(log_?)?(sigmoid|softmax)_?|cross_entropy|\w+_with_logits")
# A value that is multiplied with probabilities may as well be a reward, which needs its sign.
_A_TARGET = re.compile(r"(.*_)?(targets?|labels?|gts?|true|truth|masks?|[ty])(_.*)?")
_OF_SETS = re.compile(r"(.*_)?(dice|io_?u|jaccard|tversky|bce|focal).*")
_PROBABLE = re.compile(r"(.*_)?(probs?|probabilit(y|ies))")
_A_BOX = re.compile(r"(.*_)?b?box(es)?\d?")


class Ranges(Provenance):
    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        # The inputs of which the code has made probabilities itself.
        self._scores: set[Place] = set()
        self._targets: set[Place] = set()

    def note(self, name: str, given: list[Any], arrays: list[torch.Tensor], result: Any) -> None:
        if _SQUASHING.fullmatch(name):
            self._scores.update(Operand.of(arrays[0]).sources)
        plain = [self.input_in(array) for array in arrays]
        if name.startswith("binary_cross_entropy"):
            self._targets.update(plain[1:2])
        named = {p for p in plain if p and _A_TARGET.fullmatch(name_of(p))}
        if re.fullmatch(r"_*(eq|ne|rsub)_*", name) and any(map(_is_one, given[1:2])):
            self._targets |= named
        elif re.fullmatch(r"_*r?mul_*", name):
            sources = (place for array in arrays for place in Operand.of(array).sources)
            self._targets |= named if self._scores.intersection(sources) else set()

    def of_a_loss(self, sketch: Sketch, title: str) -> dict[Place, Input]:
        """The inputs that should be otherwise, after a call of the loss that is so named."""
        free = [place for place in _unmoved(sketch) if place not in self._scores]
        methods = {place: TARGETS for place in free if place in self._targets}
        if _OF_SETS.fullmatch(snake(title)) and len(sketch.inputs) == 2:
            # An overlap is all sums and products, which show no range.
            first, second = sketch.inputs
            methods |= {second: TARGETS} if _A_TARGET.fullmatch(name_of(second)) else {}
            methods |= (
                {first: PROBABILITIES}
                if "logit" not in name_of(first) and second in methods
                else {}
            )
        inputs = sketch.inputs
        moved = {p: Input(inputs[p].axes, method=methods[p]) for p in free if p in methods}
        return moved | by_name(sketch)


def by_name(sketch: Sketch) -> dict[Place, Input]:
    changes = {}
    for place, leaf in _unmoved(sketch).items():
        if _PROBABLE.fullmatch(name_of(place)) and "log" not in name_of(place):
            changes[place] = Input(leaf.axes, method=PROBABILITIES)
        elif _A_BOX.fullmatch(name_of(place)):
            is_ready = sketch.shape_of(leaf)[-1:] == (4,)
            changes[place] = Input(leaf.axes if is_ready else _BOXES.axes, method=_BOXES.method)
    return changes


def _unmoved(sketch: Sketch) -> dict[Place, Input]:
    inputs = sketch.inputs.items()
    return {place: leaf for place, leaf in inputs if leaf.dtype == "float32" and not leaf.method}


def _is_one(value: object) -> bool:
    return isinstance(value, int | float) and value == 1
