"""Finds the inputs that mean something only within a range, though any values run."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from census_worker.arguments import Argument, Arguments, Python, Tuple
from census_worker.fit.provenance import Operand, Provenance
from census_worker.fit.roles import snake
from census_worker.fit.sketch import Input, Place, Sketch, name_of

# A bucket's key names each of these by its first method. See server/core/arguments.cc.
PROBABILITIES = ".sigmoid()"
# With zeros and ones as hard labels have, and fractions as soft ones have.
_TARGETS = ".clamp(0, 1)"
# Each coordinate is above the one before, so they are valid as corners and as a centre with sides.
_BOXES = ".abs().cumsum(-1)"
_ANY_RANGE = re.compile("|".join(map(re.escape, (PROBABILITIES, _TARGETS, _BOXES))))

_SQUASHING = re.compile(r"(log_?)?(sigmoid|softmax)_?|cross_entropy|\w+_with_logits")
_BOUNDING = re.compile(r"(clamp|clip|relu|abs|sign|maximum|minimum)\w*")
_COMPARING = re.compile(r"_*(eq|ne|lt|le|gt|ge)_*")
# A value that is multiplied with probabilities may as well be a reward, which needs its sign.
_A_TARGET = re.compile(
    r"(?!.*(pred|hat|logit|out))(.*_)?(targets?|labels?|gts?|true|truth|masks?|[ty])(_.*)?"
)
_OF_SETS = re.compile(r"(.*_)?(dice|io_?u|jaccard|tversky|bce)(_?loss)?(_.*)?")
_PROBABLE = re.compile(r"(?!.*log)(.*_)?(probs?|probabilit(y|ies))")
_A_BOX = re.compile(r"(.*_)?b?box(es)?\d?")


class Ranges(Provenance):
    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        # The inputs of which the code makes probabilities itself.
        self._scores: set[Place] = set()
        # Those for which it expects other values too. A range would hide what it does with them.
        self._guarded: set[Place] = set()
        self._targets: set[Place] = set()
        # No random float is 1, so these need their range whatever else the code expects.
        self._tested_for_one: set[Place] = set()

    def note(self, name: str, given: list[Any], arrays: list[torch.Tensor], result: Any) -> None:
        plain = [self.input_in(array) for array in arrays]
        named = {place for place in plain if place and _is_a_target(place)}
        number = next((item for item in given[1:2] if isinstance(item, int | float)), None)
        if _SQUASHING.fullmatch(name):
            self._scores.update(Operand.of(arrays[0]).sources)
        if name.startswith("binary_cross_entropy"):
            self._targets.update(plain[1:2])
        elif _BOUNDING.fullmatch(name) or _looks_outside(name, number):
            self._guarded.update(plain)
        elif re.fullmatch(r"_*(eq|ne|rsub)_*", name) and number == 1:
            self._targets |= named
            self._tested_for_one |= set() if "sub" in name else named
        elif re.fullmatch(r"_*r?mul_*", name):
            sources = {place for array in arrays for place in Operand.of(array).sources}
            self._targets |= named if sources & self._scores else set()

    def moved(self, sketch: Sketch, loss: str | None) -> dict[Place, Input]:
        """The inputs that should be otherwise, after a call. `loss` is its name, if it is one."""
        inputs = sketch.inputs
        methods = dict.fromkeys(self._targets, _TARGETS) if loss else {}
        targets = list(filter(_is_a_target, inputs))
        if loss and _OF_SETS.fullmatch(snake(loss)) and (len(inputs), len(targets)) == (2, 1):
            # An overlap is all sums and products, which show no range.
            methods = {place: PROBABILITIES for place in inputs if "logit" not in name_of(place)}
            methods[targets[0]] = _TARGETS
        moved = {p: replace(leaf, method=methods[p]) for p, leaf in _free(sketch) if p in methods}
        left_alone = self._scores | (self._guarded - self._tested_for_one)
        return {p: leaf for p, leaf in (moved | by_name(sketch)).items() if p not in left_alone}


def by_name(sketch: Sketch) -> dict[Place, Input]:
    changes = {}
    for place, leaf in _free(sketch):
        if _PROBABLE.fullmatch(name_of(place)):
            changes[place] = Input(leaf.axes, method=PROBABILITIES)
        elif _A_BOX.fullmatch(name_of(place)):
            has_four = sketch.shape_of(leaf)[-1:] == (4,)
            changes[place] = Input(leaf.axes if has_four else ("batch", "4"), method=_BOXES)
    return changes


def unbounded(fit: Arguments) -> Iterator[tuple[str, Argument]]:
    """Each argument of the call that is moved into a range, as it would be without.

    A declared one counts too, since `census init` declares what the fit has chosen.
    """
    for name, item in fit.call.items():
        packing = item.value.packing if isinstance(item.value, Tuple) else None
        if not (isinstance(item.value, Tuple) and packing):
            continue
        plain = Python(_ANY_RANGE.sub("", packing.text), _ANY_RANGE.sub("", packing.rule))
        arrays = item.value.items[1:]
        if plain != packing:
            is_bare = (plain.text or plain.rule).endswith(": arrays[0]")
            yield name, replace(item, value=arrays[0] if is_bare else Tuple((plain, *arrays)))


def _free(sketch: Sketch) -> list[tuple[Place, Input]]:
    return [(p, leaf) for p, leaf in sketch.inputs.items() if leaf == Input(leaf.axes)]


def _is_a_target(place: Place) -> bool:
    return bool(_A_TARGET.fullmatch(name_of(place)))


def _looks_outside(operation: str, number: float | None) -> bool:
    """As `target >= 0` does for a label that is ignored. A test for 0 itself is about a label."""
    if number is None or not (found := _COMPARING.fullmatch(operation)):
        return False
    return not (0 < number <= 1 or (number == 0 and found[1] in ("eq", "ne")))
