"""How the time of one submission grows with the size of what is in it."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from speed.commands import cost_of
from speed.server import CLIENT, serve

_LAYER = """import torch
class Layer(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.fc = torch.nn.Linear(config.hidden_size, config.hidden_size)
    def forward(self, x):
        x = y = self.fc(x) * {unique}
{steps}        return x
"""


def _layer(lines: int = 0) -> dict[str, str]:
    steps = "        x = torch.tanh(x + 0.1 * y)\n" * lines
    return {"model.py": _LAYER.format(unique=1 + secrets.randbelow(10**9) / 1e9, steps=steps)}


def _long_word(digits: int) -> dict[str, str]:
    return _layer() | {"table.py": f"TABLE = str('{secrets.token_hex(digits // 2)}')\n"}


def _notebook(size: int) -> dict[str, str]:
    image = {"data": {"image/png": secrets.token_hex(size // 200)}}
    cells = [{"cell_type": "code", "source": f"plot({i})", "outputs": [image]} for i in range(100)]
    return _layer() | {"plots.ipynb": json.dumps({"cells": cells})}


# Each with the smaller of its two sizes.
_KINDS: dict[str, tuple[Callable[[int], dict[str, str]], int]] = {
    "word": (_long_word, 40_000),
    "notebook": (_notebook, 10_000_000),
    "forward": (_layer, 4_000),
}


def rounds(folder: Path, count: int) -> Iterator[dict[str, float]]:
    with serve(folder, "--workers=1") as server:

        def seconds(files: dict[str, str]) -> float:
            with tempfile.TemporaryDirectory(dir=folder) as root:
                for name, text in files.items():
                    Path(root, name).write_text(text)
                flags = ["--name=Layer", "--format=json", "--server", server.address]
                cost = cost_of(CLIENT, "submit", root, *flags)
            if json.loads(cost.output)["not_compared"]:
                raise RuntimeError(f"a layer was not compared: {cost.output[-2000:]}")
            return cost.seconds

        seconds(_layer())
        for _ in range(count):
            yield {
                f"{name}_{times}x_seconds": seconds(make(times * size))
                for name, (make, size) in _KINDS.items()
                for times in (1, 10)
            }
