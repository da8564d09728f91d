"""An argument that chooses among layers gets one of the choices that the code lists."""

import pytest

from harness import fit_of, layer

KINDS = "import enum\nclass Kind(enum.Enum):\n    PLAIN = 'plain'\n    GATED = 'gated'\n"
MAKERS = "def small(width):\n    return nn.Linear(width, width)\n"
CHOICES = {
    "a match": (
        "match kind:\n  case 'plain' | 'old':\n    self.fc = nn.Linear(dim, dim)",
        "kind",
        "'plain'",
    ),
    "a match of an enum": (
        "match kind:\n  case Kind.GATED:\n    self.fc = nn.GLU()",
        "kind",
        "Kind.GATED",
    ),
    "an annotated enum": (
        "self.fc = nn.Linear(dim, dim) if kind is Kind.PLAIN else None",
        "kind: Kind",
        "Kind.PLAIN",
    ),
    "the file's globals": ("self.fc = globals()[kind](dim)", "kind", "'small'"),
}


@pytest.mark.parametrize(("init", "parameter", "chosen"), CHOICES.values(), ids=CHOICES)
def test_a_choice_is_found_in(server, init, parameter, chosen):
    source = KINDS + MAKERS + layer("return self.fc(x)", init, parameters=f"dim, {parameter}")
    assert fit_of(server.one(source))[0]["kind"] == chosen
