"""What a comparison sees of an object that a call returns. These tests need no server."""

import pytest

from planning import Side, layer, telling_probes

CLASSES = """
import dataclasses, enum
import torch.distributions as D
from types import SimpleNamespace
Mode = enum.Enum("Mode", "FAST EXACT")
class Plain:
    def __init__(self, mean):
        self.mean = mean
class Slotted(Plain):
    __slots__ = ("mean",)
class Behind:
    def __init__(self, mean):
        self._mean = mean
    mean = property(lambda self: self._mean)
class Posterior:
    def __init__(self, std):
        self._std = std
    def sample(self):
        return self._std * torch.randn_like(self._std)
class Items:
    def __init__(self, item):
        self._items = [item]
    def __getitem__(self, index):
        return self._items[index]
class Pose(Plain):
    inverse = turned = halved = property(lambda self: Pose(-self.mean))
@dataclasses.dataclass
class Fields:
    mean: object
"""


def returning(expression):
    return CLASSES + layer(f"a, b = x.exp(), x.square() + 1\nreturn x, {expression}")


def returned_by(expression):
    side = Side(returning(expression))
    return side.run({"inputs": "INPUTS_UNSPECIFIED"}, side.plan(describe_only=True))[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            (f"{cls}(a)", f"{cls}(b)")
            for cls in ("Plain", "Slotted", "Behind", "Posterior", "Items", "Pose")
        ),
        ("Plain([Plain(a.numpy())])", "Plain([Plain(b.numpy())])"),
        ("SimpleNamespace(h=3, w=4)", "SimpleNamespace(h=4, w=3)"),
        ("D.Beta(a, b)", "D.Beta(b, a)"),
        ("D.Normal(a, b)", "D.Laplace(a, b)"),
    ],
)
def test_other_contents_are_told(old, new):
    assert "base" in telling_probes(returning(old), returning(new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Plain(a)", "Fields(a)"),
        ("Plain(a)", "Behind(a)"),
        ("D.Categorical(x.softmax(-1))", "D.Categorical(logits=x)"),
    ],
)
def test_another_form_of_the_same_contents_is_not(old, new):
    assert returned_by(old).structure == returned_by(new).structure != "(*,_)"
    assert telling_probes(returning(old), returning(new)) == []


def test_a_member_of_an_enum_goes_by_its_name():
    assert returned_by("Mode.EXACT").others == "EXACT"


def test_an_object_or_a_list_may_hold_itself():
    assert returned_by("[p := Plain(a), setattr(p, 'own', p)][0]").structure == "(*,{mean:*,own:_})"
    assert len(returned_by("[items := [], items.append(items)][0]").arrays) == 1
