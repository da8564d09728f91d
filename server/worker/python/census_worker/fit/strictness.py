"""Refuses the operations that run only because torch broadcasts or reshapes whatever it gets."""

import re
from collections.abc import Iterator
from typing import Any

import torch

from census_worker.fit.conditions import WantedShape
from census_worker.fit.demands import with_einsum_terms
from census_worker.fit.graphs import is_of_edges
from census_worker.fit.provenance import LooseError, Operand, Provenance
from census_worker.fit.roles import ArrayRole, array_role_of
from census_worker.fit.sketch import name_of

_ELEMENTWISE = re.compile(r"_*[ri]?(add|sub|mul|div|truediv)_*")
_PAIRWISE_LOSSES = {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div"}

type Need = tuple[torch.Tensor, WantedShape]


class Strictness(Provenance):
    """Each rule is about an array as the call got it. What the code has shaped, it has meant."""

    def note(self, name: str, given: list[Any], arrays: list[torch.Tensor], result: Any) -> None:
        needs: Iterator[Need] = iter(())
        if name in _PAIRWISE_LOSSES:
            needs = _of_a_loss(*arrays[:2])
        elif _ELEMENTWISE.fullmatch(name) and len(arrays) == 2:
            pairs = (arrays, arrays[::-1])
            needs = (need for pair in pairs for need in self._of_broadcasting(*pair))
        elif name == "einsum" and isinstance(given[0], str):
            needs = self._of_einsum(given[0], arrays)
        elif name in ("view", "reshape") and given[1:] and _leaves_its_batch_open(given[1]):
            needs = self._of_a_view(arrays[0], result)
        if found := list(needs):
            raise LooseError("its arrays suit each other only by chance", found)

    def _of_broadcasting(self, array: torch.Tensor, other: torch.Tensor) -> Iterator[Need]:
        if self._is_own_input(array) and Operand.of(other).sources != Operand.of(array).sources:
            rule = self._of_an_input if self._is_untouched(array) else self._of_an_added_axis
            yield from rule(array, other) if other.dim() else ()

    def _of_an_input(self, array: torch.Tensor, other: torch.Tensor) -> Iterator[Need]:
        """It has an axis of 1 where the other has more, or is unlike the main input and has spare axes."""
        aligned = zip(array.shape[::-1], other.shape[::-1], strict=False)
        is_thin = any(mine == 1 < theirs for mine, theirs in aligned)
        is_beside = array.shape != next(iter(self.shapes.values())) and not self._is_shared(other)
        if Operand.of(other).sources and (is_thin or (is_beside and array.dim() > other.dim())):
            yield array, tuple(other.shape)

    def _of_an_added_axis(self, array: torch.Tensor, other: torch.Tensor) -> Iterator[Need]:
        """As in `steps[:, None] * rates[None, :]`, where the code means both to have one rank."""
        if Operand.of(other).sources:
            is_lined_up = other.dim() > 2 and not self._is_shared(other)
        else:
            is_lined_up = other.dim() > 1 and other.shape[0] == 1
        if is_lined_up and array.dim() > max(other.dim(), len(self.shapes[self.input_in(array)])):
            yield array, (None,) * other.dim()

    def _of_einsum(self, equation: str, arrays: list[torch.Tensor]) -> Iterator[Need]:
        named = with_einsum_terms(equation, arrays)
        axes = (axis for term, array in named for axis in zip(term, array.shape, strict=False))
        sizes = {letter: size for letter, size in axes if size > 1}
        for term, array in named:
            wanted = tuple(sizes.get(letter, 1) for letter in term)
            if wanted != array.shape and self._is_untouched(array):
                yield array, wanted

    def _of_a_view(self, array: torch.Tensor, result: torch.Tensor) -> Iterator[Need]:
        """One that regroups the items of a batch, rather than folding an axis into it."""
        is_regrouped = 2 < array.dim() <= result.dim() and result.shape[0] != array.shape[0]
        if is_regrouped and self._is_untouched(array):
            yield array, (array.shape[0], *result.shape[1:])

    def _is_untouched(self, array: torch.Tensor) -> bool:
        return self._is_own_input(array) and array.shape == self.shapes[self.input_in(array)]

    def _is_own_input(self, array: torch.Tensor) -> bool:
        return bool(self.input_in(array)) and not self._is_shared(array)

    def _is_shared(self, array: torch.Tensor) -> bool:
        """By design, as a mask is among heads."""
        names = list(map(name_of, Operand.of(array).sources))
        roles = {array_role_of(name) for name in names}
        return roles <= {ArrayRole.MASK, ArrayRole.ROTARY} or all(map(is_of_edges, names))


def _of_a_loss(scores: torch.Tensor, target: torch.Tensor) -> Iterator[Need]:
    if scores.shape != target.shape:
        yield from ((target, tuple(scores.shape)), (scores, tuple(target.shape)))


def _leaves_its_batch_open(sizes: object) -> bool:
    first = next(iter(sizes), 0) if isinstance(sizes, tuple | list) else sizes
    return type(first) is int and first == -1
