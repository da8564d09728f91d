"""One implementation's constructions and forward passes in plain PyTorch: the baselines' work.

It leaves out the rest of what Census does: the scan, canonical weights, the comparisons behind the
findings, the sandbox and the store.
"""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch

_INPUT = torch.randn(2, 4, 8)
_INPUTS = [_INPUT, torch.randn(2, 33, 8)]
_WIDE_INPUTS = [x.double() for x in _INPUTS]


def examine(path: str, arguments: dict[str, int], constructions: int, passes: int) -> str:
    namespace: dict[str, Any] = {}
    with open(path) as file:
        exec(compile(file.read(), path, "exec"), namespace)
    digest = repeat(namespace["Layer"], arguments, constructions, passes)
    # OpenMP registers each process there, and cleans up only after a full exit.
    Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}").unlink(missing_ok=True)
    return digest


def repeat(
    cls: Any, arguments: dict[str, int], constructions: int, passes: int, widen: bool = True
) -> str:
    """One of each in float32, and if it is to `widen`, the rest in float64. One input is long."""
    digest = hashlib.sha256()
    with torch.no_grad():
        for index in range(passes):
            if index < constructions:
                if widen:
                    torch.set_default_dtype(torch.float64 if index else torch.float32)
                torch.default_generator.manual_seed(0)
                layer = cls(**arguments).eval()
            x = (_WIDE_INPUTS if widen and index else _INPUTS)[index == 1]
            digest.update(layer(x).numpy().tobytes())
    return digest.hexdigest()


def warm_up() -> None:
    with torch.no_grad():
        x = torch.nn.Linear(8, 8)(_INPUT)
        (x @ x.mT).softmax(-1)


if __name__ == "__main__":
    print(examine(*json.loads(sys.argv[1])), flush=True)
    # Tearing down torch would only make the baseline slower.
    os._exit(0)
