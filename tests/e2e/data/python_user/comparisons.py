"""A user's tests. test_wheel.py runs them where the wheel is installed."""

import functools
import threading

import census
import pytest
import torch
import torch.nn.functional as F
from lab import layers
from lab.layers import Attention, Gain
from torch import nn

X = torch.randn(3, 5, 8)


def test_built_modules_with_other_options_and_weights_are_the_same():
    census.assert_same(Attention(8), Attention(8, fused=True), args=(X,))


def test_a_change_after_construction_counts_and_the_report_names_the_users_line():
    changed = Attention(8)
    changed.scale = 1.0
    with pytest.raises(AssertionError, match=r"A: mul at lab/layers.py:21: return \(q @"):
        census.assert_same(Attention(8), changed, args=(X,))


def test_a_hook_counts():
    hooked = nn.Tanh()
    hooked.register_forward_hook(lambda module, inputs, output: output * 2)
    assert census.diff(nn.Tanh(), hooked).summary == "different"


def test_a_buffer_of_ones_keeps_its_values():
    assert census.diff(Gain(1.0), Gain(3.0), args=(X,)).details["verdict"] == "VERDICT_DIFFERENT"


def test_a_class_of_the_test_takes_the_given_arguments():
    exponent = 2

    class Norm(nn.Module):
        def __init__(self, normalized_shape, eps=0.5):
            super().__init__()
            self.weight, self.eps = nn.Parameter(torch.ones(normalized_shape)), eps

        def forward(self, x):
            return x * torch.rsqrt(x.pow(exponent).mean(-1, keepdim=True) + self.eps) * self.weight

    verdict = census.diff(Norm, "reference:RMSNorm (eps 1e-6)", init={"eps": 1e-6})
    assert "unit" in verdict.details["agreeing_probes"], verdict


def test_a_global_and_a_wrapper_count_as_they_are_now(monkeypatch):
    @functools.wraps(layers.scaled)
    def doubled(x, scaled=layers.scaled):
        return scaled(x) * 2

    monkeypatch.setattr(layers, "FACTOR", 3.0)
    assert census.diff(doubled, lambda x: x * 6, args=(X,))


def test_functions_of_torch_keep_their_options():
    assert not census.diff(F.gelu, functools.partial(F.gelu, approximate="tanh"))


def test_what_cannot_be_sent_as_it_is_is_refused(monkeypatch):
    locked, linear = nn.ReLU(), nn.Linear(8, 8)
    locked.guard = threading.Lock()
    monkeypatch.setattr(Attention, "forward", lambda self, x: x)
    for side, message in [
        (locked, r"holds a lock \(in ReLU.guard\)"),
        (Attention(8), "Attention.forward is not what the source of its class says"),
        (lambda x: linear(x), "weights outside the module that is compared"),
        (X, "a side must be a class"),
        ("missing.py:Layer", "missing.py: there is no such file"),
    ]:
        with pytest.raises(census.CensusError, match=message):
            census.diff(side, nn.ReLU())
    with pytest.raises(census.CensusError, match="Linear doesn't take the example's arguments"):
        census.diff(linear, linear, args=(X, X))
