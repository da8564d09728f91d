"""The seams that every kind of probe goes through."""

import sys

import pytest
import torch

from harness import CHECKOUT, layer

sys.path.append(str(CHECKOUT / "server/worker/python"))
from census_worker.arguments import DECLARED, Argument, Arguments, Array
from census_worker.source import SourceInstance
from census_worker.target import Target


class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.second = torch.nn.Parameter(torch.ones(3))
        self.register_buffer("mean", torch.zeros(3))

    def forward(self, x):
        return x * self.first + self.training


X = Arguments(call={"x": Argument(Array((3,), "float32"), DECLARED)})


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("gradients", [False, True])
def test_an_instance_runs_in_its_mode(training, gradients):
    instance = SourceInstance(Target(Tied, {}, None), X, training, gradients)
    [output] = instance.call(X, [torch.zeros(3)]).arrays
    assert (output.tolist(), output.requires_grad) == ([float(training)] * 3, gradients)


def test_an_instance_lists_every_name_of_its_state():
    state = SourceInstance(Target(Tied, {}, None), X, False, False).state()
    assert [(name, is_parameter) for name, _, is_parameter in state] == [
        ("first", True),
        ("second", True),
        ("mean", False),
    ]


def test_diffs_and_submissions_share_their_fits(server):
    root = server.checkout({"a.py": layer("return x * 3.5"), "b.py": layer("return 3.5 * x")})
    sides = (f"{root}/a.py:Layer", f"{root}/b.py:Layer")
    fits = server.count("fit")
    server.client("diff", *sides)
    assert server.count("fit") == fits + 2
    server.client("diff", *sides)
    server.client("submit", root, "--name", "Layer")
    server.client("match", sides[0])
    assert server.count("fit") == fits + 2


def test_a_match_leaves_no_fit_behind(server):
    side = f"{server.checkout({'a.py': layer('return x * 4.5')})}/a.py:Layer"
    fits = server.count("fit")
    server.client("match", side)
    server.client("match", side)
    assert server.count("fit") == fits + 2


def test_a_fit_that_timed_out_in_a_diff_is_tried_again(server):
    root = server.checkout({"a.py": layer("while True:\n    x = x + 1")})
    fits = server.count("fit")
    server.client("diff", f"{root}/a.py:Layer", f"{root}/a.py:Layer", "--timeout=1", status=1)
    assert server.count("fit") == fits + 2
