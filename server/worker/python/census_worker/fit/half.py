"""Fits code that refuses float32."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from census_worker.arguments import Arguments, Array
from census_worker.failures import Refusal
from census_worker.fit.attempt import Reached, attempt
from census_worker.fit.explorer import MAX_PARAMETERS
from census_worker.fit.parts import Assembly
from census_worker.host import Host
from census_worker.scan.evidence import Evidence
from census_worker.target import Target


def in_half(
    target: Target, host: Host, declared: Arguments, evidence: Evidence, refusal: Refusal
) -> Arguments:
    """Searches as usual, while every float32 input is a float16. Raises `refusal` if that fails too."""

    def halved(shape: Sequence[int], dtype: str) -> torch.Tensor:
        return host.shared_input(shape, dtype.replace("float32", "float16"))

    narrow = replace(host.silent(), shared_input=halved)
    try:
        fit, _ = Assembly(narrow).fit(target.on(narrow), declared, evidence)
    except Refusal:
        raise refusal from None
    call = {
        name: replace(item, value=replace(item.value, dtype="float16"))
        for name, item in fit.call.items()
        if isinstance(item.value, Array) and item.value.dtype == "float32"
    }
    fit = replace(fit, call=fit.call | call)
    if attempt(target, fit, host, MAX_PARAMETERS).reached != Reached.END:
        raise refusal
    return fit
