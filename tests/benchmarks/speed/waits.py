"""What a user waits for from a cold start, against what plain Python takes to import the code."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from coverage import folder_of
from speed.commands import cost_of
from speed.server import CLIENT

EXAMPLES = Path(__file__).resolve().parents[3] / "examples/attention"
# Each round takes the next of these.
_MODELS = ("resnet", "vision_transformer", "convnext")
_CLASSES = (("llama", "LlamaMLP"), ("gpt2", "GPT2MLP"), ("bert", "BertIntermediate"))
_SMALL = """import torch
from torch import nn

class Gated(nn.Module):
    def __init__(self, dim, hidden):
        super().__init__()
        self.gate, self.up = (nn.Linear(dim, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, dim, bias=False)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))

class Stack(nn.Module):
    def __init__(self, dim, heads):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(dim, heads, 2 * dim, batch_first=True) for _ in range(24))
        )

    def forward(self, x):
        return self.layers(x)
"""
_EXPORT = """import torch, small
free = dict.fromkeys((0, 1), torch.export.Dim.AUTO)
program = torch.export.export(small.Stack(8, 2).eval(), (torch.randn(2, 4, 8),), dynamic_shapes=[free])
torch.export.save(program, "Stack.pt2")
"""


def rounds(parent: Path, count: int) -> Iterator[dict[str, float]]:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        checkout = _checkout_of_timm(folder / "checkout")
        (folder / "small.py").write_text(_SMALL)
        cost_of(sys.executable, "-c", _EXPORT, folder=folder)
        for index in range(count):
            figures = _gates(checkout, _MODELS[index % len(_MODELS)])
            figures |= _big_diff(folder, *_CLASSES[index % len(_CLASSES)])
            source = _compared(folder, "small.py", "--name=Stack")
            archive = _compared(folder, "Stack.pt2")
            examples = _compared(folder, EXAMPLES, "--name=Attention")
            yield figures | {
                "archive_vs_source": archive / source,
                "archive_seconds": archive,
                "run_vs_import_torch": examples / _import_seconds("torch"),
            }


def _import_seconds(module: str) -> float:
    return cost_of(sys.executable, "-c", f"import {module}").seconds


def _checkout_of_timm(root: Path) -> Path:
    shutil.copytree(folder_of("timm"), root / "timm", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "README.md").write_text("Image models.\n")
    (root / "train.py").write_text("import timm\n\nprint(timm.create_model('resnet18'))\n")
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for words in (["init"], ["add", "."], [*author, "commit", "--message=Start"]):
        cost_of("git", *words, folder=root)
    return root


def _gates(checkout: Path, model: str) -> dict[str, float]:
    def seconds(path: str, old: str, new: str, status: int) -> float:
        file = checkout / path
        text = file.read_text()
        if old not in text:
            raise RuntimeError(f"{path} lacks {old!r}")
        file.write_text(text.replace(old, new, 1))
        cost = cost_of(CLIENT, "check", "--against=HEAD", status=status, folder=checkout)
        file.write_text(text)
        # A model that can't be run fails the check too, and sooner.
        if status and "[output]" not in cost.output:
            raise RuntimeError(f"the change to {path} was not compared: {cost.output[-2000:]}")
        return cost.seconds

    gate = seconds(
        f"timm/models/{model}.py", "= self.forward_head(x)", "= -self.forward_head(x)", 1
    )
    quiet = seconds("README.md", "Image", "Vision", 0)
    script = seconds("train.py", "resnet18", "resnet50", 0)
    imported = _import_seconds("timm")
    return {
        "gate_vs_import": gate / imported,
        "quiet_gate_vs_import": quiet / imported,
        "script_gate_vs_import": script / imported,
        "import_timm_seconds": imported,
    }


def _big_diff(folder: Path, model: str, symbol: str) -> dict[str, float]:
    file = folder_of("transformers") / f"models/{model}/modeling_{model}.py"
    status = int(model != "llama")
    cost = cost_of(
        CLIENT, "diff", f"{file}:{symbol}", "small.py:Gated", status=status, folder=folder
    )
    imported = _import_seconds(f"transformers.models.{model}.modeling_{model}")
    return {"big_diff_vs_import": cost.seconds / imported, "big_diff_seconds": cost.seconds}


def _compared(folder: Path, *selection: str | Path) -> float:
    cost = cost_of(CLIENT, "run", *selection, "--format=json", folder=folder)
    if "OUTCOME_COMPARED" not in cost.output:
        raise RuntimeError(f"{selection} was not compared: {cost.output[-2000:]}")
    return cost.seconds
