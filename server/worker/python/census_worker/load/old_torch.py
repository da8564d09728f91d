"""Gives functions of torch the forms that they had before it had complex numbers."""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from census_worker import reuse

_NAMED = re.compile(r"\btorch\.(i?stft|i?rfft|symeig)\(")
_SIGNS_OF_THE_NEW = {
    **dict.fromkeys(("rfft", "irfft"), "torch.fft"),
    "stft": "return_complex",
    "istft": "view_as_complex",
    "symeig": "linalg.eig",
}


class _Spectrum(NamedTuple):
    eigenvalues: torch.Tensor
    eigenvectors: torch.Tensor


def restore_functions(code: str, file: list[str], report: Callable[[str, str], None]) -> None:
    """Those that a statement names. `report` gets the name of one that is used, and what to say."""
    for name in set(_NAMED.findall(code)):
        # A file that knows the new form too chooses for itself.
        if not any(_SIGNS_OF_THE_NEW[name] in line for line in file):
            reuse.patch(vars(torch), name, _restored(name, report))


def _restored(name: str, report: Callable[[str, str], None]) -> Callable[..., Any]:
    current = getattr(torch.functional, name, None)

    def function(input: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if current and not _is_an_old_call(current, input, args, kwargs):
            return current(input, *args, **kwargs)
        report(name, f"restored the removed form of `torch.{name}`")
        return _OLD_FORMS[name](input, *args, **kwargs)

    return function


def _is_an_old_call(
    function: Callable[..., Any], input: torch.Tensor, args: Any, kwargs: dict[str, Any]
) -> bool:
    if input.is_complex() or function is torch.functional.istft:
        return not input.is_complex()
    given = inspect.signature(function).bind(input, *args, **kwargs).arguments
    return given.get("return_complex") is None


def _stft(input: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    options: dict[str, Any] = kwargs | {"return_complex": True}
    return torch.view_as_real(torch.functional.stft(input, *args, **options))


def _istft(input: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    return torch.functional.istft(torch.view_as_complex(input.contiguous()), *args, **kwargs)


def _rfft(
    input: torch.Tensor, signal_ndim: int, normalized: bool = False, onesided: bool = True
) -> torch.Tensor:
    transform = torch.fft.rfftn if onesided else torch.fft.fftn
    axes = tuple(range(-signal_ndim, 0))
    return torch.view_as_real(transform(input, dim=axes, norm="ortho" if normalized else None))


def _irfft(
    input: torch.Tensor,
    signal_ndim: int,
    normalized: bool = False,
    onesided: bool = True,
    signal_sizes: tuple[int, ...] = (),
) -> torch.Tensor:
    spectrum = torch.view_as_complex(input.contiguous())
    *sizes, last = spectrum.shape[-signal_ndim:]
    # Without its sizes, a signal of which one side is given counts as odd.
    wanted = signal_sizes or (*sizes, 2 * last - 1 if onesided else last)
    axes = tuple(range(-signal_ndim, 0))
    signal: torch.Tensor = torch.fft.irfftn(spectrum, wanted, axes, "ortho" if normalized else None)
    return signal


def _symeig(input: torch.Tensor, eigenvectors: bool = False, upper: bool = True) -> _Spectrum:
    values, vectors = torch.linalg.eigh(input, "U" if upper else "L")
    return _Spectrum(values, vectors if eigenvectors else vectors.new_empty(0))


_OLD_FORMS: dict[str, Callable[..., Any]] = {
    "stft": _stft,
    "istft": _istft,
    "rfft": _rfft,
    "irfft": _irfft,
    "symeig": _symeig,
}
